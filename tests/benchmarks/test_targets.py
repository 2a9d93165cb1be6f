from benchmarks.targets import Line, print_table


def test_a_target_is_met_only_from_its_own_side():
    assert [Line.lower("", ours, 600, "s", 60).met for ours in (10, 10.1)] == [True, False]
    assert [Line.higher("", ours, 10, "a second", 2.5).met for ours in (25, 24)] == [True, False]
    assert [Line.ahead("", ours, 0.7, 0.05).met for ours in (0.76, 0.74)] == [True, False]
    assert [Line.within("", seconds, 10).met for seconds in (9.9, 10)] == [True, False]


def test_the_table_shows_a_miss_with_its_note(capsys):
    print_table([Line.lower("cold", 20, 600, "s", 60, "It is scaled.")])
    _, row, _, note = capsys.readouterr().out.splitlines()
    assert row.split() == ["cold", "(1)", "20", "s", "600", "s", "30.0×", "60×", "MISSED"]
    assert note == "(1) It is scaled."
