//! The published vectors. Their seals were made with the reference implementation of Argon2.

use serde_json::Value;

use super::*;

fn vectors(section: &str) -> Vec<Value> {
    let file = include_str!("../../../../../../schemas/vectors/launch.json");
    serde_json::from_str::<Value>(file).unwrap()[section]
        .as_array()
        .unwrap()
        .clone()
}

fn text<'a>(vector: &'a Value, key: &str) -> &'a str {
    vector[key].as_str().unwrap()
}

#[test]
fn seals_are_as_published() {
    for vector in vectors("seals") {
        let live = launch_with(text(&vector, "position"), "".into());
        let salt = Salt::new(text(&vector, "identity"), live.values().next().unwrap().0);
        assert_eq!(
            Argon2Sealer.seal(salt, text(&vector, "secret")),
            text(&vector, "seal")
        );
    }
}

#[test]
fn credential_shaped_is_as_published() {
    for vector in vectors("credential_shaped") {
        let live = launch_with(text(&vector, "position"), "".into());
        let [before, value, after] = ["before", "value", "after"].map(|key| text(&vector, key));
        let shaped = credential::is_shaped(live.values().next().unwrap().0, before, value, after);
        assert_eq!(vector["shaped"], shaped, "{vector}");
    }
}

fn piece(vector: &Value) -> Piece {
    if let Some(text) = vector.as_str() {
        return Piece::literal(text);
    }
    let value = vector["value"].as_str().map(Into::into).ok_or(State::Unset);
    let mut piece = Piece::reference(text(vector, "source").into(), value);
    piece.reference.as_mut().unwrap().default = vector["default"].as_str().map(Into::into);
    piece
}

#[test]
fn values_match_as_published() {
    for vector in vectors("matching") {
        let mut approved = Launch::default();
        approved.env.insert(
            "TOKEN".into(),
            serde_json::from_value(vector["parts"].clone()).unwrap(),
        );
        let pieces = vector["live"]
            .as_array()
            .into_iter()
            .flatten()
            .map(piece)
            .collect();
        let mut live = launch_with(
            "env.TOKEN",
            LiveValue {
                pieces,
                absent: vector["live"].is_null(),
            },
        );
        (live.places.home, live.places.project) =
            (Some("/home/u".into()), Some("/home/u/app".into()));
        for (view, key) in [(View::Config, "config"), (View::Guard, "guard")] {
            live.view = view;
            let matches = approved
                .differences("npm:notes", &live, &Argon2Sealer)
                .is_empty();
            assert_eq!(vector[key], matches, "{key}: {vector}");
        }
    }
}
