from coverslip.reports.pages import markdown_text


def test_users_text_stays_text_in_markdown():
    assert markdown_text("a|b\n<img> [x](y) @team") == "a\\|b \\<img\\> \\[x\\](y) @\u200bteam"
