// SPDX-License-Identifier: GPL-2.0
// Zoom and search for the flame graph. Names are only ever read and written as text.
"use strict";
const svg = document.documentElement;
const margin = +svg.dataset.margin, charWidth = +svg.dataset.charWidth;
const width = svg.viewBox.baseVal.width - 2 * margin;
const field = document.getElementById("search"), note = document.getElementById("note");
const hint = note.textContent;

// In the order of the file, where a box comes before its callees.
const boxes = Array.from(svg.querySelectorAll("g"), group => {
	const rect = group.querySelector("rect");
	const [name, , fullName] = group.querySelector("title").textContent.split("\n");

	return {
		group, rect, name,
		text: group.querySelector("text"),
		proper: group.dataset.proper || name,
		searched: (name + "\n" + (fullName || "")).toLowerCase(),
		start: +group.dataset.start,
		end: +group.dataset.start + +group.dataset.cost,
		y: +rect.getAttribute("y"),
	};
});
const whole = { start: 0, end: +svg.dataset.cost, y: 0 };
let focus = whole;

// As put_label() in flame.c.
function label(box, pixels) {
	const room = Math.floor((pixels - 6) / charWidth), proper = Array.from(box.proper);

	if (Array.from(box.name).length <= room)
		return box.name;
	if (proper.length <= room)
		return box.proper;
	return room < 4 ? "" : proper.slice(0, room - 2).join("") + "..";
}

function isShown(box) {
	return box.end > focus.start && box.start < focus.end;
}

function zoom(target) {
	const scale = width / (target.end - target.start);

	focus = target;
	for (const box of boxes) {
		const start = Math.max(box.start, focus.start), end = Math.min(box.end, focus.end);
		const x = margin + (start - focus.start) * scale, pixels = (end - start) * scale;

		box.group.classList.toggle("hidden", !isShown(box));
		box.group.classList.toggle("caller", box.y < focus.y);
		if (!isShown(box))
			continue;
		box.rect.setAttribute("x", x);
		box.rect.setAttribute("width", pixels > 2 ? pixels - 0.5 : pixels);
		box.text.setAttribute("x", x + 3);
		box.text.textContent = label(box, pixels);
	}
	search();
}

// A match within another adds nothing to the share.
function search() {
	const wanted = field.value.toLowerCase();
	let cost = 0, reached = 0;

	for (const box of boxes) {
		const found = wanted !== "" && box.searched.includes(wanted);

		box.group.classList.toggle("found", found);
		if (found && box.start >= reached) {
			cost += box.end - box.start;
			reached = box.end;
		}
	}
	if (wanted !== "")
		note.textContent = "Matches: " + (100 * cost / whole.end).toFixed(1) + "% of the total";
	else
		note.textContent = focus === whole ? hint : "Click the background to zoom out";
}

svg.addEventListener("click", event => {
	if (event.target !== field)
		zoom(boxes.find(box => box.group.contains(event.target)) || whole);
});
field.addEventListener("input", search);
window.addEventListener("keydown", event => {
	if (event.key === "Escape") {
		field.value = "";
		zoom(whole);
	} else if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
		event.preventDefault();
		field.select();
	}
});
