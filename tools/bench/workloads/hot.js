// SPDX-License-Identifier: GPL-2.0
// hot.js COUNT: Collatz lengths and a search tree, eight times over. Prints the fastest time too.
const count = Number(process.argv[2])
let best = Infinity, sum = 0

function length(n) {
	let steps = 0
	for (; n != 1; steps++)
		n = n % 2 ? 3 * n + 1 : n / 2
	return steps
}

function insert(node, key) {
	if (!node)
		return { key, left: null, right: null }
	if (key < node.key)
		node.left = insert(node.left, key)
	else if (key > node.key)
		node.right = insert(node.right, key)
	return node
}

function work() {
	let tree = null
	for (let i = 1; i <= count; i++) {
		sum += length(i)
		tree = insert(tree, i * 7919 % 10007)
	}
}

for (let round = 0; round < 8; round++) {
	const start = process.hrtime.bigint()
	work()
	best = Math.min(best, Number(process.hrtime.bigint() - start) / 1e9)
}
require("fs").writeSync(1, `${sum}\nwarm=${best}\n`)
