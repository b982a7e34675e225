//! Awkward input for tests, as proptest strategies, and a runner whose cases are the same on every run.

pub use proptest::collection::vec;
pub use proptest::option;
pub use proptest::prelude::{Strategy, any};
pub use proptest::sample::select;

use proptest::prelude::Just;
use proptest::prop_oneof;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::cell::RefCell;

/// One line with what cmd.exe, PowerShell, JSON, TOML, XML and format strings interpret. PowerShell takes the curly
/// quotes for plain ones.
pub const AWKWARD: &str = r#"a'b"c $(exit 9) `n $env:OS; & | <x> ^ %OS% !y! {0} [z]* # \" “ü” ‘語’ 😀 \"#;
const UNPRINTABLE: &str = "\0\t\n\r\x1b\u{85}\u{2028}\u{feff}";
/// What parsers split at.
const SEPARATORS: &str = ".:/@-+=,09";

/// Runs `test` on that many values from a fixed seed, and writes no file. A failure is shrunk to a minimal input.
#[track_caller]
#[expect(clippy::panic, reason = "this is how a test fails")]
pub fn check<S: Strategy>(cases: u32, strategy: S, test: impl FnMut(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 2000, ..Default::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift));
    let test = RefCell::new(test);
    let result = runner.run(&strategy, |value| {
        test.borrow_mut()(value);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

/// Values for a test that hands them all to one slow program, and so cannot shrink them.
pub fn examples<S: Strategy>(count: u32, strategy: S) -> Vec<S::Value> {
    let mut values = Vec::new();
    check(count, strategy, |value| values.push(value));
    values
}

/// Up to `most` of these characters.
pub fn word(characters: &str, most: usize) -> impl Strategy<Value = String> + use<> {
    vec(select(characters.chars().collect::<Vec<_>>()), 0..=most).prop_map(String::from_iter)
}

/// Up to `most` characters that are awkward, unprintable or separators.
pub fn text(most: usize) -> impl Strategy<Value = String> {
    word(&[AWKWARD, UNPRINTABLE, SEPARATORS].concat(), most)
}

/// A few edits, which can be applied to any input.
#[derive(Clone, Debug)]
pub struct Damage(Vec<Edit>);

#[derive(Clone, Debug)]
struct Edit {
    start: Index,
    length: usize,
    change: Change,
}

#[derive(Clone, Debug)]
enum Change {
    Delete,
    Repeat(usize),
    Overwrite([u8; 8]),
    InsertBefore(String),
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let change = prop_oneof![
        Just(Change::Delete),
        (2..6_usize).prop_map(Change::Repeat),
        any::<[u8; 8]>().prop_map(Change::Overwrite),
        text(3).prop_map(Change::InsertBefore),
    ];
    let edit = (any::<Index>(), 0..8_usize, change).prop_map(|(start, length, change)| Edit { start, length, change });
    vec(edit, 1..4).prop_map(Damage)
}

impl Damage {
    pub fn apply(&self, whole: &[u8]) -> Vec<u8> {
        let mut bytes = whole.to_vec();
        for edit in &self.0 {
            let start = edit.start.index(bytes.len() + 1);
            let range = start..bytes.len().min(start + edit.length);
            let old = &bytes[range.clone()];
            let new = match &edit.change {
                Change::Delete => Vec::new(),
                Change::Repeat(times) => old.repeat(*times),
                Change::Overwrite(noise) => noise[..old.len()].to_vec(),
                Change::InsertBefore(text) => [text.as_bytes(), old].concat(),
            };
            bytes.splice(range, new);
        }
        bytes
    }

    pub fn apply_to_text(&self, whole: &str) -> String {
        String::from_utf8_lossy(&self.apply(whole.as_bytes())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cases_are_the_same_on_every_run() {
        assert_eq!(examples(20, text(9)), examples(20, text(9)));
    }

    #[test]
    #[should_panic(expected = r#"minimal failing input: "b""#)]
    fn a_failure_is_shrunk() {
        check(100, word("ab", 20), |word| assert!(!word.contains('b')));
    }
}
