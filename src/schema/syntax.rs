//! Kubernetes' syntax for names and labels.

const LONGEST_LABEL: usize = 63;
const LONGEST_SUBDOMAIN: usize = 253;

/// RFC 1123, as for a namespace.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_dns_word(text)
}

/// RFC 1123, as for most objects' names. Kubernetes limits only the whole, not each label.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= LONGEST_SUBDOMAIN && text.split('.').all(is_dns_word)
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = match text.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, text),
    };
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty()
        || text.len() <= LONGEST_LABEL && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// RFC 1035, as for a resource or a version: a label that starts with a letter.
pub fn is_resource_name(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_word(text: &str, is_letter: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || joiners.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_sorts(accepts: fn(&str) -> bool, good: &[&str], bad: &[&str]) {
        good.iter()
            .for_each(|text| assert!(accepts(text), "{text}"));
        bad.iter()
            .for_each(|text| assert!(!accepts(text), "{text}"));
    }

    #[test]
    fn names_follow_kubernetes() {
        let [a63, a64, a253, a254] = [63, 64, 253, 254].map(|length| "a".repeat(length));
        assert_sorts(
            is_dns_label,
            &["0", "a-b", &a63],
            &["", "-a", "a.b", "A", "é", &a64],
        );
        assert_sorts(
            is_dns_subdomain,
            &["a.b-c", &a253],
            &["", "a..b", "a.-b", "a_b", &a254],
        );
        assert_sorts(
            is_label_key,
            &["A_b.c", "a.io/B"],
            &["", "/a", "a/", "A/b", "a/b/c", &a64],
        );
        assert_sorts(
            is_label_value,
            &["", "A_b.c-1", &a63],
            &["a b", "_a", "a/b", &a64],
        );
        assert_sorts(is_resource_name, &["v1"], &["1v"]);
    }
}
