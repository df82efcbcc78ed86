from backscroll.history.fold import fold


def test_error_lines_from_the_middle_do_not_run_on_into_the_tail():
    filler = "all is well\n" * 200
    assert "\n…it wraps errors. The…\n" in fold(f"{filler}it wraps errors. The\n{filler}", 7, 1000)
