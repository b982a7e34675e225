//! The names and nonces of new machines.

/// The characters of random names. They have no vowels, so that no word appears by chance.
const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";

/// The name suits a computer and every cloud: 15 characters at most, a letter first, and no dot.
pub fn machine_name(pool: &str, random: u64) -> String {
    format!("{}-{}", name_stem(pool), letters(random, 5))
}

/// What the names of a pool's machines begin with.
pub fn name_stem(pool: &str) -> String {
    let lead = if pool.starts_with(|first: char| first.is_ascii_digit()) { "w" } else { "" };
    let stem: String = format!("{lead}{}", pool.replace('.', "-")).chars().take(9).collect();
    stem.trim_end_matches('-').into()
}

pub fn nonce(random: u64) -> String {
    letters(random >> 24, 8)
}

fn letters(random: u64, count: u32) -> String {
    let base = LETTERS.len() as u64;
    (0..count).map(|position| char::from(LETTERS[(random / base.pow(position) % base) as usize])).collect()
}
