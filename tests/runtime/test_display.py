from covaria.runtime.display import Table, as_text


def test_text_wraps_to_the_width_and_is_never_read_as_markup():
    table = Table("", ("name", "why"), "<<", [("[bold]a[/bold] :smile:", "word " * 30)])
    text = as_text([table], 60)
    assert "[bold]a[/bold] :smile:" in text and text.count("word") == 30
    assert max(map(len, text.splitlines())) <= 60


def test_numbers_are_never_cut_short_to_fit():
    table = Table("", "abcdefghij", "<" + ">" * 9, [("a name", *["123456.789"] * 9)])
    assert as_text([table], 40).splitlines()[-1].split() == ["a", "name", *["123456.789"] * 9]
