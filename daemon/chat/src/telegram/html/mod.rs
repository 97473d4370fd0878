//! Styled text as Telegram's HTML.

use crate::markup::{Style, Text};

/// Telegram takes this much markup, and silently drops the styles after its hundredth.
const MOST_BYTES: usize = 30_000;
const MOST_TAGS: usize = 100;

/// Each tag's opening and closing, outermost first. Code can hold no other style, nor lie within one.
fn tags(style: &Style) -> Vec<(String, &'static str)> {
    let mut tags = Vec::from_iter(style.quoted.then(|| ("<blockquote>".to_owned(), "</blockquote>")));
    match (&style.block, &style.link) {
        (Some(language), _) if language.is_empty() => tags.push(("<pre>".into(), "</pre>")),
        (Some(language), _) => {
            tags.push((format!("<pre><code class=\"language-{}\">", escaped(language)), "</code></pre>"))
        }
        (None, None) if style.code => tags.push(("<code>".into(), "</code>")),
        (None, link) => {
            tags.extend(link.iter().map(|address| {
                (format!("<a href=\"{}\">", escaped(address).replace('"', "&quot;")), "</a>")
            }));
            let simple =
                [(style.bold, "<b>", "</b>"), (style.italic, "<i>", "</i>"), (style.struck, "<s>", "</s>")];
            tags.extend(
                simple.into_iter().filter(|tag| tag.0).map(|(_, opening, closing)| (opening.into(), closing)),
            );
        }
    }
    tags
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn render(text: &Text) -> String {
    let (mut html, mut open) = (String::new(), Vec::new());
    for (words, wanted) in text.spans().map(|(words, style)| (words, tags(style))).chain([("", Vec::new())]) {
        let kept = open.iter().zip(&wanted).take_while(|(had, wants)| had == wants).count();
        html.extend(open[kept..].iter().rev().map(|(_, closing): &(String, &str)| *closing));
        html.extend(wanted[kept..].iter().map(|(opening, _)| opening.as_str()));
        html += &escaped(words);
        open = wanted;
    }
    html
}

pub(super) fn fits(text: &Text) -> bool {
    let html = render(text);
    html.len() <= MOST_BYTES && html.matches("</").count() <= MOST_TAGS
}

/// For when Telegram refuses the markup. The addresses of links follow, as far as there is room.
pub(super) fn plain(text: &Text, longest: usize) -> String {
    let mut addresses: Vec<_> = text.spans().filter_map(|(_, style)| style.link.as_deref()).collect();
    addresses.dedup();
    addresses.into_iter().fold(text.plain().to_owned(), |plain, address| {
        Some(format!("{plain}\n{address}"))
            .filter(|longer| longer.encode_utf16().count() <= longest)
            .unwrap_or(plain)
    })
}

#[cfg(test)]
mod tests;
