//! HTML as Markdown. Only what a page itself marks as its frame is left out, since a guess would drop content.

use std::io;

use dom_smoothie::Readability;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, Handlers};
use htmd::options::{BulletListMarker, Options};
use url::Url;

use crate::{Page, refresh};

const UNREAD: &[&str] =
    &["head", "script", "style", "noscript", "template", "svg", "iframe", "img", "select"];
const FRAME: &str =
    "nav, [role=navigation], [role=banner], [role=contentinfo], body > footer, body > div > footer";
const MOST_SPANNED: usize = 50;

pub fn read(html: &str, address: &Url) -> io::Result<Page> {
    let page = Readability::new(html, Some(address.as_str()), None).map_err(io::Error::other)?;
    let base = page.doc.base_uri().and_then(|base| address.join(&base).ok()).unwrap_or(address.clone());
    let tag = page.doc.select("meta[http-equiv=refresh i][content]");
    match tag.attr("content").and_then(|content| refresh::target(&content, &base)) {
        Some(target) if target != *address => Ok(Page::Redirect(target)),
        _ => markdown(&page, base).map(Page::Text),
    }
}

fn markdown(page: &Readability, base: Url) -> io::Result<String> {
    let title = page.get_article_title();
    // Of an index or a front page, the links that an article is rid of are the content.
    if page.is_probably_readable() {
        page.doc.select(FRAME).remove();
    }
    let body = converter(base).convert(&*page.doc.html())?;
    let is_titled = title.trim().is_empty() || body.starts_with("# ");
    Ok(if is_titled || body.is_empty() { body } else { format!("# {}\n\n{body}", title.trim()) })
}

fn converter(base: Url) -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let text = handlers.walk_children_content(element.node, element.context);
        Some(link(&text, element.node.attr("href").as_deref(), &base).into())
    };
    let around = |before: &'static str, after: &'static str| {
        move |handlers: &dyn Handlers, element: &Element| {
            Some(format!("{before}{}{after}", content(handlers, element).trim()).into())
        }
    };
    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(UNREAD.to_vec())
        .add_handler(vec!["a"], link)
        .add_handler(vec!["sup"], around("^(", ")"))
        .add_handler(vec!["sub"], around("_(", ")"))
        .add_handler(vec!["del", "s", "strike"], around("~~", "~~"))
        .add_handler(vec!["thead", "tbody", "tfoot"], around("\n", "\n"))
        .add_handler(vec!["tr"], around("\n| ", "\n"))
        .add_handler(vec!["td", "th"], |handlers: &dyn Handlers, element: &Element| {
            Some(cell(handlers, element).into())
        })
        .add_handler(vec!["table"], |handlers: &dyn Handlers, element: &Element| {
            Some(table(&content(handlers, element)).into())
        })
        .build()
}

fn content(handlers: &dyn Handlers, element: &Element) -> String {
    handlers.walk_children_content(element.node, element.context)
}

/// A heading in any row is a cell like the others, or those after it would move.
fn cell(handlers: &dyn Handlers, element: &Element) -> String {
    let text = content(handlers, element);
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let spanned = element.node.attr("colspan").and_then(|span| span.parse().ok()).unwrap_or(1_usize);
    format!(
        " {}{}",
        lines.join("<br>").trim().replace('|', "\\|"),
        " |".repeat(spanned.clamp(1, MOST_SPANNED))
    )
}

fn table(content: &str) -> String {
    let mut lines: Vec<_> =
        content.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect();
    if let Some(first) = lines.iter().position(|line| line.starts_with('|')) {
        lines.insert(first + 1, format!("|{}", " --- |".repeat(lines[first].matches(" |").count())));
    }
    format!("\n\n{}\n\n", lines.join("\n"))
}

/// The address is whole and unescaped, since a tainted session can fetch it only exactly as it is shown.
fn link(text: &str, href: Option<&str>, base: &Url) -> String {
    let target = href.filter(|href| !href.starts_with('#')).and_then(|href| base.join(href).ok());
    match target.filter(|target| ["http", "https", "mailto"].contains(&target.scheme())) {
        Some(target) if !text.trim().is_empty() => {
            let (before, after) =
                (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
            let words: Vec<_> = text.split_whitespace().collect();
            format!("{before}[{}]({target}){after}", words.join(" "))
        }
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_keep_their_columns_and_markup_its_meaning() {
        let html = "<table><thead><tr><th>Plan<th>Price<th>Seats<tbody><tr><th>Pro<td><del>50</del> 30<td>10<sup>6</sup>\
            <tr><td colspan=2>Free<td>1</table><h3><button>Why?</button></h3>";
        let expected = "| Plan | Price | Seats |\n| --- | --- | --- |\n| Pro | ~~50~~ 30 | 10^(6) |\n| Free | | 1 |\n\n### Why?";
        assert_eq!(read(html, &"http://x/".parse().unwrap()).unwrap(), Page::Text(expected.into()));
    }

    #[test]
    fn an_article_keeps_its_warnings_and_comments() {
        let prose = "<p>Words of an article, which go on for a while, and then go on for some more of a while, and on. Words of an article, which go on for a while, and then go on.</p>".repeat(9);
        let html = format!(
            "<nav>Menu</nav><main>{prose}<aside class=warning>Beware</aside></main><div id=comments>Answer</div>"
        );
        let Ok(Page::Text(text)) = read(&html, &"http://x/".parse().unwrap()) else { panic!("no text") };
        assert!(text.contains("Beware") && text.contains("Answer") && !text.contains("Menu"), "{text}");
    }
}
