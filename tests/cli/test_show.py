"""`jobrun show`, and finding out where a value came from."""


def test_explain_lists_every_layer(jobrun):
    jobrun.write("root.json", '{\n"train": {\n"lr": 1}}')
    jobrun.write(
        "base.lua",
        'return {\n extends = "root.json",\n\n train = { lr = 2 },\n options = { ["train.lr"] = { type = "number", default = 0 } } }',
    )
    config = jobrun.write("c.yaml", "extends: base.lua\nother: 3\ntrain:\n  epochs: 1\n  lr: ${other}")
    lines = jobrun("show", "--explain", "train.lr", config, "train.lr=4").out.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "train.lr = 4",
        "base.lua:5 train.lr = 0 (default)",
        "root.json:3 train.lr = 1",
        "base.lua:4 train.lr = 2",
        'c.yaml:5 train.lr = "${other}"',
        "command line 'train.lr=4' train.lr = 4",
    ]
    assert "did you mean 'train.lr'?" in jobrun("show", "--explain", "train.lrr", config, status=2).err


def test_show_starts_nothing_and_keeps_prints_out_of_the_data(jobrun):
    assert jobrun.values('print "noise"; return { a = 1, hooks = { run = error } }', name="c.lua") == {"a": 1}
    assert [path.name for path in jobrun.folder.iterdir()] == ["c.lua"]
