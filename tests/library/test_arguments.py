"""What the library says of wrong and spare arguments."""


def test_wrong_arguments_get_messages(jobrun):
    assert jobrun.suite("wrong_arguments.lua").out == "2 passed\n"


def test_input_that_would_be_ignored_is_refused_and_harmless_input_passes(jobrun):
    assert jobrun.suite("ignored_input.lua", 2).out == "5 passed\n"


def test_a_spare_argument_that_may_be_meant_gets_one_warning(jobrun):
    body = "local t = tensor.ones { 2, 2 }\nfor _ = 1, 3 do t:get(table.unpack { 2, 1 }) end"
    assert jobrun(jobrun.job(body)).err.count("a spare argument is ignored") == 1
