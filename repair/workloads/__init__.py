"""What a requirement, a project or an image needs of a machine.

Once for all hosts:

1. listing    turns the words of --for into lists of requirements; `files` reads a project's
2. loader     asks `uv` what the loose ones come to, and `identify` finds the GPU builds among them;
              `package_index` shows uv what source archives require, and `age` dates the project;
              `conflicts` says what does not go together, and `other_builds` what vLLM and SGLang also publish

For each host:

3. rule       judges one build against a machine
4. choices    orders the builds that a workload allows, the least change to the machine first
5. commands   words the user's side of a choice; `check` makes the findings of `verify --for`
6. dry_run    has uv resolve the command of a plan, for its Python and for the `limits` that an old project needs
"""
