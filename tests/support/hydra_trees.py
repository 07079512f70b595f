"""Random Hydra trees, with command lines for them."""

import random

GROUPS = ["a", "b", "c", "a/n", "b/n"]
CHOICES = ["x", "y", "z"]
SCALARS = [
    *["1", "-2", "0.5", "1e-5", "1e15", "1_000", "010", "0o7", "0x1F", "1:30", ".5e3", "-.5", "1.", ".inf"],
    *["yes", "True", "null", "", "word", "'007'", "2020-01-01", "???"],
]
TEMPLATES = [
    *["${top}", "v${top}", "${list.0}", "${list[1]}", "${list}", "l${list}", "${base}", "${base.p}", "${ top }"],
    *["${oc.select:a.p,7}", "${oc.select:nothing,'a, b'}", "${oc.select:list.5,[1, ${top}]}", "${oc.select:.p,1e3}"],
    *["${oc.select:seed}", "${oc.env:NOT_SET,1e-3}", "${oc.env:NOT_SET,null}", "${oc.env:NOT_SET,true}"],
    *[r"\${top}", r"\\${top}", r"a\b${top}", "${hydra:runtime.choices.a}", "n${hydra:job.num}"],
]
TYPED = ["3", "1e3", "yes", "null", "inf", "007", "0x10", "'1'", "", "a b", "[1,b,[2.0]]", "${top}", r"a\,b", "TRUE"]


class Tree:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.keys = []
        self.files = {"config.yaml": self.primary()}
        for index, group in enumerate(GROUPS):
            for choice in CHOICES:
                self.files[f"{group}/{choice}.yaml"] = self.choice(index, choice)
        self.files["common.yaml"] = self.header() + self.body()
        self.overrides = [self.override() for _ in range(self.draw.choice([0, 1, 1, 2, 3]))]

    def sometimes(self, chance):
        return self.draw.random() < chance

    def value(self):
        if self.sometimes(0.25):
            return "'" + self.draw.choice(TEMPLATES).replace("'", "''") + "'"
        return self.draw.choice(SCALARS)

    def body(self, indent="", depth=2):
        lines = ""
        for key in self.draw.sample(["p", "q", "m", "k", "l"], self.draw.randint(1, 3)):
            if key in "mk" and depth and self.sometimes(0.7):
                lines += f"{indent}{key}:\n" + self.body(indent + "  ", depth - 1)
            elif key in "mk" and self.sometimes(0.5):
                lines += f"{indent}{key}: ${{base}}\n"
            elif key == "l":
                lines += f"{indent}l:\n" + "".join(f"{indent}- {self.value()}\n" for _ in range(2))
            else:
                lines += f"{indent}{key}: {self.value()}\n"
        return lines

    def header(self):
        packages = ["_global_", "_global_", "m", "_global_.m.k", "_group_", "_group_._name_"]
        if self.sometimes(0.7):
            return ""
        return self.draw.choice(["", "", "\n", "# note\n"]) + f"# @package {self.draw.choice(packages)}\n"

    def package(self):
        packages = ["m", "k.m", "_here_", "_global_", "_global_.k", "_group_.k"]
        return "@" + self.draw.choice(packages) if self.sometimes(0.2) else ""

    def selection(self):
        return self.draw.choice([*CHOICES * 5, "null", "[x,y]", "[z,x]", "[]"])

    def group_item(self, group):
        key = group + self.package()
        self.keys.append(key.lstrip("/"))
        if self.sometimes(0.1):
            return f"optional {key}: {self.draw.choice(['x', 'absent'])}"
        if self.sometimes(0.04):
            return f"{key}: " + self.draw.choice(["???", "${a}", "${b}"])
        return f"{key}: {self.selection()}"

    def defaults(self, items, overrides=()):
        if self.sometimes(0.6):
            items.insert(self.draw.randint(0, len(items)), "_self_")
        return "defaults:" + ("".join(f"\n- {item}" for item in [*items, *overrides]) or " []") + "\n"

    def primary(self):
        groups = sorted(self.draw.sample(GROUPS[:3], self.draw.choice([0, 1, 2, 2, 3, 3, 3])))
        items = [self.group_item(group) for group in groups]
        if self.sometimes(0.2):
            items.insert(self.draw.randint(0, len(items)), self.draw.choice(["common", "c/z"]) + self.package())
        overrides = ["override hydra/job_logging: disabled"] if self.sometimes(0.2) else []
        fixed = f"top: {self.draw.choice(SCALARS[:-1])}\nlist: [1, w]\nbase: {{p: 1, q: '${{.p}}'}}\n"
        extra = self.draw.choice(["", "", "seed: null\n", "seed: 5\n", "hydra: {run: {dir: '${nowhere}'}}\n"])
        return self.defaults(items, overrides) + fixed + extra + self.body()

    def choice(self, index, name):
        """Its items lead only to later groups and choices, so there is no cycle."""
        items, overrides, group = [], [], GROUPS[index]
        if f"{group}/n" in GROUPS and self.sometimes(0.4):
            items.append(self.group_item("n"))
        if name != "z" and self.sometimes(0.15):
            items.append("z" + self.package())
        if self.sometimes(0.1):
            items.append("/common" + self.package())
        if group == "a" and self.sometimes(0.1):
            items.append(self.group_item("/b/n"))
        header = self.header()
        if group in ("b", "c") and self.sometimes(0.2):
            header = "# @package _global_\n" if self.sometimes(0.9) else header
            overrides.append(f"override /{self.draw.choice(['a', 'a', 'a', 'a/n', 'b'])}: {self.selection()}")
        defaults = self.defaults(items, overrides) if items or overrides else ""
        return header + defaults + (self.body() if self.sometimes(0.95) else "")

    def override(self):
        kind, value = self.draw.random(), self.draw.choice(TYPED)
        group = self.draw.choice([key for key in self.keys if "_group_" not in key and key[0] != "n"][:3] or ["a"])
        choice = self.draw.choice([*CHOICES * 3, "[y,z]"])
        if kind < 0.3:
            return f"{group}={choice}"
        if kind < 0.35:
            return f"a/n={choice}"
        if kind < 0.5:
            return f"+{self.draw.choice(['c', 'c@k', 'b@m.k', 'b/n'])}={choice}"
        if kind < 0.6:
            return "~" + self.draw.choice([group, group, f"{group}=x", "base.q"])
        if kind < 0.7:
            return self.draw.choice(["base={p:2}", "+base={r:{s:1}}", "base={}", "++m={p:1,k:{q:2}}"])
        if kind < 0.8:
            return f"list.{self.draw.randrange(2)}={value}"
        return self.draw.choice(["base.p", "+new", "+new.key", "++a.p", "++m.q"]) + "=" + value

    def write(self, folder):
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
