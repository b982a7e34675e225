//! A host's name in an inventory, with its ranges and port: `win[01:20:2].example.com:2222`.

use std::net::Ipv6Addr;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_CHARACTERS: usize = 300;
const NO_NAME: &str = "expected a host's name or address, with any variables after it, or a group's heading";
const BAD_RANGE: &str = "write a range as [1:20], [01:20], [a:f] or with a step, [1:20:2]";
const TOO_MANY: &str = "the inventory names more than 20000 hosts: import a part of it";

/// At most `max_names` names, and the port.
pub fn expand(pattern: &str, max_names: usize) -> Result<(Vec<String>, Option<&str>), &'static str> {
    let is_ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
    let (mut rest, port) = match pattern.rsplit_once(':') {
        Some((name, port)) if is_number(port) && !is_ipv6(pattern) => (name, Some(port)),
        _ => (pattern, None),
    };
    if max_names == 0 {
        return Err(TOO_MANY);
    }
    let bare = rest.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).filter(|_| port.is_some());
    if let Some(address) = bare.or(Some(rest)).filter(|text| is_ipv6(text)) {
        return Ok((vec![address.into()], port));
    }
    rest = bare.filter(|name| !name.contains(':')).unwrap_or(rest);
    if rest.is_empty() || rest.len() > MAX_CHARACTERS {
        return Err(NO_NAME);
    }
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (head, (bounds, tail)) = (plain(head)?, tail.split_once(']').ok_or(BAD_RANGE)?);
        let values = range(bounds, max_names / names.len())?;
        names = names.iter().flat_map(|name| values.iter().map(move |value| format!("{name}{head}{value}"))).collect();
        rest = tail;
    }
    let tail = plain(rest)?;
    Ok((names.into_iter().map(|name| name + tail).collect(), port))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn plain(text: &str) -> Result<&str, &'static str> {
    if text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) { Ok(text) } else { Err(NO_NAME) }
}

/// Never empty.
fn range(bounds: &str, max_names: usize) -> Result<Vec<String>, &'static str> {
    let (first, last, step) = match bounds.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err(BAD_RANGE),
    };
    let number = |text: &str| text.parse::<usize>().ok().filter(|_| is_number(text)).ok_or(BAD_RANGE);
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let letters = letter(first).zip(letter(last));
    let (from, to) = match letters {
        Some(positions) => positions,
        None => (if first.is_empty() { 0 } else { number(first)? }, number(last)?),
    };
    let (step, width) = (number(step)?, if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 });
    if from > to || step == 0 || (width > 0 && width != last.len()) {
        return Err(BAD_RANGE);
    }
    if (to - from) / step >= max_names {
        return Err(TOO_MANY);
    }
    let spell = |at: usize| if letters.is_some() { LETTERS[at..=at].into() } else { format!("{at:0width$}") };
    Ok((from..=to).step_by(step).map(spell).collect())
}
