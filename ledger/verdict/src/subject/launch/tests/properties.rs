use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const POSITIONS: [&str; 8] = [
    "env.TOKEN",
    "env.SYNC",
    "env.PATH",
    "env.HOST",
    "headers.cookie",
    "url",
    "--key",
    "args",
];
/// Enough syntax, secrets and awkward characters to reach every branch of the guessing.
const FRAGMENTS: [&str; 30] = [
    "https://",
    "me",
    ":",
    "@",
    "/",
    "?",
    "&",
    "=",
    ";",
    " ",
    "\"",
    "'",
    "{",
    "}",
    ",",
    "\\",
    "é",
    "\n",
    "token",
    "--key",
    "Bearer ",
    "x9Kq2Lm8Zr7",
    "/home/u",
    "$(",
    "#",
    "-----BEGIN ",
    "%",
    "true",
    "[",
    "]",
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(&FRAGMENTS[..]), 0..12).prop_map(|fragments| fragments.concat())
}

fn at_home(position: &str, value: LiveValue) -> LiveLaunch {
    let mut live = launch_with(position, value);
    live.places.home = Some("/home/u".into());
    live
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn written_values_match_exactly_when_they_are_equal(position in select(&POSITIONS[..]), start in text(), ours in text(), theirs in text(), end in text()) {
        let [approved, live] = [&ours, &theirs].map(|middle| at_home(position, format!("{start}{middle}{end}").into()));
        prop_assert_eq!(differences(&approved, &approved), [""; 0]);
        prop_assert_eq!(differences(&approved, &live).is_empty(), ours == theirs);
    }

    #[test]
    fn a_launch_with_a_reference_matches_its_own_record_in_a_config_and_in_a_guard(
        position in select(&POSITIONS[..]), start in text(), name in select(&["env:TOKEN", "env:OTHER"][..]), value in prop::option::of(text()), end in text(),
    ) {
        let pieces = vec![Piece::literal(start), Piece::reference(name.into(), value.ok_or(State::Unset)), Piece::literal(end)];
        let approved = at_home(position, pieces.into());
        prop_assert_eq!(differences(&approved, &approved), [""; 0], "{:?}", recorded(&approved));
        let launch = recorded(&approved);
        let parts = &launch.values().last().unwrap().1.0;
        prop_assume!(!parts.windows(2).any(|pair| pair.iter().all(Part::is_hidden)), "a guard cannot tell these apart");
        let finished = approved.values().last().unwrap().1.expose();
        let guard = LiveLaunch { view: View::Guard, ..at_home(position, finished.into()) };
        prop_assert_eq!(differences(&approved, &guard), [""; 0], "{:?}", recorded(&approved));
    }

    #[test]
    fn a_random_token_is_never_recorded_whatever_its_name(position in select(&POSITIONS[3..]), token in "[a-f]{2}[0-9]{3}[A-Za-z][0-9]{2}[A-Za-z0-9]{12,32}") {
        let live = launch_with(position, token.clone().into());
        let kept = format!("{:?} {}", recorded(&live), live.identity());
        prop_assert!(!kept.contains(&token));
    }
}
