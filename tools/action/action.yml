# SPDX-License-Identifier: GPL-2.0
name: softpt gate
description: Profile a command, and fail if it executes more instructions than a stored baseline.

inputs:
  command:
    description: The command and its arguments, quoted as in a shell. No pipes or lists.
    required: true
  baseline:
    description: The profile of an earlier run. Without one, the command is only profiled.
    default: ''
  output:
    description: Where to write this run's profile, which can be the next baseline.
    default: softpt.pprof
  fail-over:
    description: By how much the instructions may grow.
    default: 1%
  profile-options:
    description: Options for softpt profile.
    default: --repeatable
  diff-options:
    description: Options for softpt diff, such as --function=NAME.
    default: ''

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh"'
    # Inputs go through the environment, so that none becomes a part of this script.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/gate.sh"'
      env:
        SOFTPT_COMMAND: ${{ inputs.command }}
        SOFTPT_BASELINE: ${{ inputs.baseline }}
        SOFTPT_OUTPUT: ${{ inputs.output }}
        SOFTPT_FAIL_OVER: ${{ inputs.fail-over }}
        SOFTPT_PROFILE_OPTIONS: ${{ inputs.profile-options }}
        SOFTPT_DIFF_OPTIONS: ${{ inputs.diff-options }}
