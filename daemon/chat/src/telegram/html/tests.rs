use super::*;

fn html(markdown: &str) -> String {
    render(&Text::from_markdown(markdown))
}

/// The text and addresses that Telegram would make of it, or why it would refuse.
fn accepted(html: &str) -> Result<(String, String), String> {
    let decoded = |text: &str| {
        let bare = ["&lt;", "&gt;", "&quot;", "&amp;"]
            .iter()
            .fold(text.to_owned(), |text, entity| text.replace(entity, ""));
        let plain =
            text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&");
        if bare.contains(['&', '>', '<']) { Err(format!("unescaped: {text}")) } else { Ok(plain) }
    };
    let mut pieces = html.split('<');
    let (mut text, mut hidden, mut open) = (decoded(pieces.next().unwrap())?, String::new(), Vec::new());
    for (tag, after) in pieces.map(|piece| piece.split_once('>').unwrap_or((piece, "&"))) {
        let (name, attribute) = tag.split_once(' ').unwrap_or((tag, ""));
        let is_in_code = open.contains(&"code") || (open.contains(&"pre") && name != "code");
        match name.strip_prefix('/') {
            Some(name) if open.pop() == Some(name) => {}
            None if ["b", "i", "s", "a", "code", "pre", "blockquote"].contains(&name)
                && !open.contains(&name)
                && !is_in_code =>
            {
                open.push(name)
            }
            _ => return Err(format!("bad tag <{tag}>")),
        }
        hidden += &decoded(attribute)?;
        text += &decoded(after)?;
    }
    let is_within = html.len() <= 32768
        && (1..=4096).contains(&text.trim().encode_utf16().count())
        && html.matches("</").count() <= 100;
    if open.is_empty() && is_within {
        Ok((text, hidden))
    } else {
        Err(format!("unclosed, empty or too long: {html}"))
    }
}

#[test]
fn any_markdown_gives_parts_that_telegram_accepts_and_that_hold_every_word() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "W", "W", "W", "W ", " W ", "W\n", "\n", "\n\n", "**", "*", "_", "__", "~~", "`", "``", "\n```\n", "\n```W\n", "\n~~~W W\n", "\n# ", "\n> ",
        "\n> > ", "\n- ", "\n  - ", "\n1. ", "\n    ", "\n- [x] ", "\n---\n", "[W](https://e.example/W?a=1&b=\"2\")", "[W](W)", "![W](https://e.example/W 'W')",
        "[", "](", ")", "[](https://e.example/W)", "<W@e.example>", "<b>", "</i>", "<br>", "<!-- W -->", "&", "&lt;", "\\", "|", "\n|W|W|\n|-|-:|\n", "|W|W|W|\n",
        "\n\n[W]: https://e.example/W\n", "https://e.example/_W_/W", "👨‍👩‍👧", "🦀", "的", "\r\n", "\t", "\0", "\u{202e}",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    for case in 0..3000 {
        let (mut source, mut words) = (String::new(), 0);
        for _ in 0..random.usize(1..if case % 100 == 0 { 6000 } else { 40 }) {
            for character in random.choice(PIECES).unwrap().chars() {
                words += usize::from(character == 'W');
                if character == 'W' { source += &format!("w{words}w") } else { source.push(character) }
            }
        }
        let (longest, mut shown, mut hidden) =
            (*random.choice(&[100, 4096]).unwrap(), String::new(), String::new());
        for part in Text::from_markdown(&source).parts(longest, fits) {
            let (text, addresses) =
                accepted(&render(&part)).unwrap_or_else(|why| panic!("{why}\nfrom {source:?}"));
            assert!(text == part.plain() && text.encode_utf16().count() <= longest, "{source:?}");
            shown += &text;
            hidden += &addresses;
        }
        let all = shown + &hidden;
        let found: std::collections::HashSet<_> =
            all.split('w').filter_map(|number| number.parse::<usize>().ok()).collect();
        let lost = (1..=words).find(|word| !found.contains(word));
        assert!(lost.is_none(), "word {lost:?} of {source:?} is not in {all:?}");
    }
}

#[test]
fn addresses_names_and_products_keep_their_marks() {
    for text in [
        "https://e.example/_a_/b and https://e.example/_c, https://e.example/d_",
        "src/__init__.py",
        "2*3*4",
        "snake_case_name",
    ] {
        assert_eq!(html(text), text);
    }
    assert_eq!(html("Ann <ann@example.com> & <div>"), "Ann &lt;ann@example.com&gt; &amp; &lt;div&gt;");
    assert_eq!(html("**https://e.example** [a](./b.rs)"), "<b>https://e.example</b> a (./b.rs)");
}

#[test]
fn blocks_read_as_they_were_meant() {
    assert_eq!(html("# T\ntext\n- a\n  - b\n\n5. c\n9. d"), "<b>T</b>\n\ntext\n\n• a\n   • b\n\n5. c\n9. d");
    assert_eq!(
        html("```rust\na\n\n  b\n```\n> q\n> r"),
        "<pre><code class=\"language-rust\">a\n\n  b</code></pre>\n\n<blockquote>q\nr</blockquote>"
    );
    assert_eq!(html("|Item|N|\n|-|-:|\n|的|10|\n|b|2|"), "<pre>Item   N\n----  --\n的    10\nb      2</pre>");
    let long = "x".repeat(40);
    assert_eq!(
        html(&format!("|A|B|\n|-|-|\n|1|{long}|\n|2||")),
        format!("A: <b>1</b>\nB: {long}\n\nA: <b>2</b>")
    );
}

#[test]
fn a_long_answer_is_cut_at_a_paragraph_a_line_or_between_whole_characters() {
    let parts = |source: &str| {
        Text::from_markdown(source).parts(100, fits).map(|part| render(&part)).collect::<Vec<_>>()
    };
    let (a, b) = ("a ".repeat(35), "b ".repeat(35));
    assert_eq!(parts(&format!("{a}\n\n**{b}c**")), [a.trim().to_owned(), format!("<b>{b}c</b>")]);
    assert_eq!(
        parts(&format!("```\n{a}\n  {b}\n```")),
        [format!("<pre>{}</pre>", a.trim()), format!("<pre>  {}</pre>", b.trim())]
    );
    assert_eq!(parts(&"👨‍👩‍👧".repeat(13)), ["👨‍👩‍👧".repeat(12), "👨‍👩‍👧".into()]);
}
