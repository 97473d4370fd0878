//! HTML as Markdown: the article if the page is one, and otherwise all of its text.

use std::io;

use dom_smoothie::{Config, Readability};
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, Handlers};
use htmd::options::{BulletListMarker, Options};
use url::Url;

const UNREAD: &[&str] =
    &["head", "script", "style", "noscript", "template", "svg", "iframe", "img", "select", "button"];

pub fn markdown(html: &str, address: &Url) -> io::Result<String> {
    // A code block's class names its language.
    let config = Config { keep_classes: true, ..Config::default() };
    let mut page = Readability::new(html, Some(address.as_str()), Some(config)).map_err(io::Error::other)?;
    let title = page.get_article_title();
    let base = page.doc.base_uri().and_then(|base| address.join(&base).ok()).unwrap_or(address.clone());
    // Of an index or a front page, the links that an article is rid of are the content.
    let article = page.is_probably_readable().then(|| page.parse().ok()).flatten();
    let body = converter(base).convert(article.as_ref().map_or(html, |article| &*article.content))?;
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
    HtmlToMarkdown::builder().options(options).skip_tags(UNREAD.to_vec()).add_handler(vec!["a"], link).build()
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
