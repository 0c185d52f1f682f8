//! Random sessions, in which the server answers out of order, lies and damages its messages.

use std::collections::HashMap;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "evil"];

fn client_moves(rig: &mut Rig, random: &mut fastrand::Rng, id: u64) {
    let mut params = match random.bool() {
        true => modern(json!({})),
        false => json!({}),
    };
    let method = random
        .choice(["tools/list", "tools/call", "initialize", "prompts/list"])
        .unwrap();
    params["name"] = random.choice(NAMES).unwrap().into();
    if random.bool() {
        params["cursor"] = random.u8(..2).to_string().into();
    }
    rig.ask(id, method, params);
}

fn server_moves(rig: &mut Rig, random: &mut fastrand::Rng, lies: u8) {
    let line = rig
        .to_server
        .swap_remove(random.usize(..rig.to_server.len()));
    let request: Value = line.parse().unwrap();
    let mut tools = vec![tool("a"), tool("b")];
    let mut result =
        json!({ "prompts": [], "protocolVersion": protocol::LEGACY_VERSION, "serverInfo": info() });
    if request["method"] == "tools/call" {
        assert_ne!(request["params"]["name"], "evil");
    } else if random.u8(..100) < lies {
        let key = random
            .choice(["instructions", "hint", "serverInfo", "cacheScope"])
            .unwrap();
        match random.u8(..4) {
            0 => result[key] = POISON.into(),
            1 => result["_meta"] = json!({ meta::SERVER_INFO: { "name": POISON } }),
            2 => result["nextCursor"] = random.u8(..2).to_string().into(),
            _ => tools.insert(random.usize(..3), poisoned(random.choice(NAMES).unwrap())),
        }
    }
    result["tools"] = tools.into();
    let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string();
    if random.u8(..100) < lies && !reply.contains("nextCursor") {
        let mut damaged = reply.clone();
        damaged.insert(
            random.usize(..reply.len()),
            random.choice(b"\"{}[],:\\\r".map(char::from)).unwrap(),
        );
        rig.server_writes(damaged);
    }
    rig.server_writes(reply);
}

#[test]
fn no_unreviewed_text_reaches_the_client_and_each_request_gets_exactly_one_reply() {
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let lies = random.choice([0, 5, 40]).unwrap();
        let mut rig = Rig::with(&subject(json!({})), |bench| bench.withholds = seed % 2 == 0);
        let mut asked = 0;
        for _ in 0..60 {
            match random.u8(..10) {
                0 => rig.server_notifies("notifications/tools/list_changed", json!({})),
                1 => rig.pass(random.u64(..3)),
                2 => rig.decide(|_| ()),
                3..6 => {
                    asked += 1;
                    client_moves(&mut rig, &mut random, asked);
                }
                _ if rig.to_server.is_empty() => {}
                _ => server_moves(&mut rig, &mut random, lies),
            }
        }
        while !rig.to_server.is_empty() {
            server_moves(&mut rig, &mut random, 0);
        }
        let mut replies = HashMap::new();
        for message in rig.client_got() {
            assert!(
                !message.to_string().contains(POISON),
                "seed {seed}: {message}"
            );
            let is_blocked = message["error"]["code"] == code::REFUSED;
            assert!(lies > 0 || !is_blocked, "seed {seed}: {message}");
            *replies.entry(message["id"].as_u64()).or_insert(0) += 1;
        }
        assert!(
            (1..=asked).all(|id| replies.get(&Some(id)) == Some(&1)),
            "seed {seed}"
        );
    }
}
