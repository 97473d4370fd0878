//! Where a `<meta http-equiv=refresh>` leads.

use url::Url;

/// A page that waits longer is meant to be read first, like one that logs out when it is left alone.
const MOST_SECONDS: f64 = 10.0;

pub fn target(content: &str, base: &Url) -> Option<Url> {
    let is_separator = |c: char| c == ';' || c == ',' || c.is_ascii_whitespace();
    let (delay, rest) = content.trim().split_once(is_separator)?;
    delay.parse::<f64>().ok().filter(|seconds| (0.0..=MOST_SECONDS).contains(seconds))?;
    let rest = rest.trim_start_matches(is_separator);
    let named = rest.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("url"));
    let address = unquoted(named.map_or(rest, |(_, address)| address.trim()));
    let mut target = base.join(address).ok().filter(|_| !address.is_empty())?;
    target.set_fragment(None);
    Some(target)
}

fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.split(quote).next();
    within('\'').or_else(|| within('"')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_prompt_refresh_gives_its_address() {
        let base = "http://x/a/".parse().unwrap();
        for content in ["0;url=b?c=d", " 5 , URL = 'b?c=d' x", "0.5 b?c=d#e", "1; \"b?c=d"] {
            assert_eq!(target(content, &base).unwrap().as_str(), "http://x/a/b?c=d", "{content}");
        }
        for content in ["", "0", "0;", "0; url=", "600; url=b", "-1; url=b", "soon; url=b"] {
            assert_eq!(target(content, &base), None, "{content}");
        }
    }
}
