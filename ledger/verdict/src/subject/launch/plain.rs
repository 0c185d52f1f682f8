//! Whether text with no telling name is plainly not a secret.

use super::names::listed;

/// How the tokens of well-known issuers begin.
const ISSUED: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glsa_ sk- sk_live_ sk_test_ \
    rk_live_ xoxb- xoxp- xoxa- xoxc- xoxd- xapp- AKIA ASIA AIza ya29. eyJ hf_ ntn_ figd_ sbp_ \
    pypi- dop_v1_ lin_api_ tvly- ctx7sk- ATATT SG.";

const TOP_FOLDERS: &str = "etc run var home Users root tmp opt usr mnt srv app data secrets vault";
/// Marks that passwords have, and that paths and settings do not.
const PASSWORD_MARKS: [char; 4] = ['!', '#', '$', '&'];
/// Words that hardly a sentence is without, in the languages that we have seen in manifests.
const SMALL_WORDS: &str = "the a an to of and or in is are for with from by it not do this that \
    your der die das und le les et el los y";

/// Whether `token` begins as a well-known kind of credential does.
pub(super) fn is_issued(token: &str) -> bool {
    let is_body = |body: &str| {
        body.len() >= 8 && body.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    (ISSUED.split(' ')).any(|start| token.strip_prefix(start).is_some_and(is_body))
}

/// Whether `text` is a switch's value.
pub(super) fn is_switch(text: &str) -> bool {
    let mut switches = "true false yes no on off 0 1 none enabled disabled".split(' ');
    switches.any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` is a host's name. A cloud makes up parts of one, and the reviewer must see it whole.
pub(super) fn is_host(text: &str) -> bool {
    let is_part = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b".-".contains(&b);
    let Some((rest, top)) = text.rsplit_once('.') else {
        return false;
    };
    let is_domain =
        rest.contains('.') && top.len() <= 8 && top.bytes().all(|b| b.is_ascii_lowercase());
    // As in the account `xy12345.us-east-1`.
    let is_region = top.matches('-').count() == 2 && top.len() <= 16 && !looks_random(top);
    text.bytes().all(is_part) && !top.is_empty() && (is_domain || is_region)
}

/// Whether `text` is a path. Some keys begin with a slash too, but not with a folder's name.
pub(super) fn is_path(text: &str) -> bool {
    let drive =
        matches!(text.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    let starts = ["./", "../", "~/", ".\\", "..\\", "\\\\"];
    let top = (text.strip_prefix('/')).and_then(|rest| rest.split('/').next());
    drive
        || starts.iter().any(|start| text.starts_with(start))
        || top.is_some_and(|top| top.is_empty() || !looks_random(top) && top.len() > 2)
}

/// Whether `text` is surely a file's path, even under a credential's name.
pub(super) fn is_file(text: &str) -> bool {
    let has_ending = text
        .rsplit('/')
        .next()
        .is_some_and(|name| name.contains('.'));
    let is_likely = match text.strip_prefix('/').map(|rest| rest.split_once('/')) {
        Some(Some((top, _))) => has_ending || listed(TOP_FOLDERS, top),
        Some(None) => false,
        None => true,
    };
    is_path(text)
        && is_likely
        && !text.contains(PASSWORD_MARKS)
        && (text.contains('.') || !text.split('/').any(looks_random))
}

/// Whether `word` has the marks and the mix of characters that rules for passwords demand.
pub(super) fn looks_like_a_password(word: &str) -> bool {
    let has = |class: fn(&u8) -> bool| word.bytes().any(|b| class(&b));
    let mixes = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_marked = word.trim_start_matches(['$', '#']).contains(PASSWORD_MARKS)
        || mixes && word.contains(['@', '*', '%', '^', '?']) && !word.contains(['.', '[']);
    word.len() >= 8
        && is_marked
        && has(u8::is_ascii_digit)
        && (mixes || has(u8::is_ascii_alphabetic) && !word.contains(['/', '.']))
        && !word.contains("${")
}

/// Whether `word` is a capital, a word and a number, as `Winter2024` is.
pub(super) fn is_word_and_number(word: &str) -> bool {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    word.len() >= 8
        && word.len() - letters.len() >= 2
        && letters.bytes().all(|b| b.is_ascii_alphabetic())
        && letters.starts_with(char::is_uppercase)
        && letters.ends_with(char::is_lowercase)
}

/// Whether `text` is written to be read. A passphrase is a few words too, but has no grammar.
pub(super) fn is_sentence(text: &str) -> bool {
    let words = || text.split_whitespace();
    let is_word = |word: &&str| {
        let bare = word.trim_end_matches(['.', ',', ':', ';', '!', '?']);
        !bare.starts_with('-') && bare.chars().all(|c| c.is_alphabetic() || "-'".contains(c))
    };
    let has_grammar = words().any(|word| listed(SMALL_WORDS, &word.to_lowercase()))
        || text.starts_with(char::is_uppercase) && text.ends_with(['.', '!', '?']);
    // Chinese, Japanese and Thai leave no space between words.
    let unspaced = text
        .chars()
        .filter(|&c| c >= '\u{e00}' && c.is_alphabetic());
    let count = words().count();
    count >= 4 && has_grammar && words().filter(is_word).count() * 3 >= count * 2
        || unspaced.count() >= 12
}

/// The strictest test, for a value under a name with `key` or `auth` in it: a setting that is made
/// of short words, such as `created_at` or `oauth2`.
pub(super) fn is_short_setting(text: &str) -> bool {
    let is_short = |run: &str| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() <= 8 && (digits <= 1 || digits == run.len() && digits <= 4)
    };
    is_setting(text.trim_end_matches(':'))
        && !text.contains(' ')
        && text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .all(is_short)
        || listed("oauth2 kerberos anonymous interactive certificate", text)
}

/// Whether `token` looks made by a machine rather than named by a person.
pub(super) fn looks_random(token: &str) -> bool {
    let runs = || token.split(|c: char| !c.is_ascii_alphanumeric());
    if token.len() < 8 {
        return false;
    }
    let shouts = |run: &str| run.len() > 3 && run.bytes().all(|b| b.is_ascii_uppercase());
    let mixes_styles = runs().any(shouts)
        && token.contains(|c: char| c.is_ascii_lowercase())
        && !token.contains(['.', '/']);
    mixes_styles || !runs().all(is_word)
}

/// Whether a run of letters and digits reads as a word, a number, or one next to the other.
fn is_word(run: &str) -> bool {
    if run.bytes().all(|b| b.is_ascii_digit()) {
        return run.len() <= 12;
    }
    let pairs = || run.bytes().zip(run.bytes().skip(1));
    let switches = pairs().filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit());
    let humps = pairs().filter(|(a, b)| a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let (switches, humps) = (switches.count(), humps.count());
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    let vowels = run.bytes().filter(|b| b"aeiouyAEIOUY".contains(b)).count();
    run.len() <= 4
        || run.len() <= 24 + 6 * humps
            && switches + humps.min(1) <= 2
            && digits <= 4
            && humps * 4 <= run.len()
            && (run.len() < 10 || vowels * 5 >= run.len())
}

/// The stricter test, for a value under a name that says nothing: a short word or two, a number,
/// a version, a host, an address or a variable's name, or a list of those.
pub(super) fn is_setting(text: &str) -> bool {
    text.split([',', ' ']).all(|item| {
        let all = |allowed: &str, class: fn(&u8) -> bool| {
            (item.bytes()).all(|b| class(&b) || allowed.as_bytes().contains(&b))
        };
        let words = item.len() <= 16 && all("-_/*", u8::is_ascii_alphabetic);
        let number = all(".-:_", u8::is_ascii_digit)
            || item.len() <= 5 && all(".", u8::is_ascii_alphanumeric);
        let has_port = item
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let dotted = (item.contains('.') || has_port) && all(".-_:@/*", u8::is_ascii_alphanumeric);
        let constant = item.contains('_') && all("_", u8::is_ascii_uppercase);
        is_path(item) || (words || number || dotted || constant) && !looks_random(item)
    }) && text.split(' ').count() <= 3
}
