//! Random statements by a small cast, checked against a ledger kept the naive way.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::{
    BlockSpec,
    audit::Audit,
    state::{Authority, NOW},
    statement::{Deny, Erase, Request},
};

const NAMES: [&str; 5] = ["admin", "ann", "bob", "cy", "dee"];
const SPECS: [&str; 3] = ["npm:one", "npm:two@<2", "pypi:three"];
const ROLES: [Role; 3] = [Role::Admin, Role::Reviewer, Role::Auditor];

fn cast() -> impl Iterator<Item = Who> {
    NAMES
        .into_iter()
        .flat_map(|name| [Who(name, 0), Who(name, 1)])
}

fn anyone(random: &mut Rng) -> Who {
    Who(
        NAMES[random.usize(..NAMES.len())],
        u8::from(random.u8(..4) == 0),
    )
}

fn holders(world: &World, role: Role) -> Vec<Who> {
    let authority = world.state.authority();
    cast()
        .filter(|who| {
            authority
                .require_role(&who.name(), &who.key(), role, NOW)
                .is_ok()
        })
        .collect()
}

/// Mostly someone who may say it, so that play gets somewhere.
fn speaker(world: &World, role: Role, random: &mut Rng) -> Who {
    let entitled = random
        .choice(holders(world, role))
        .filter(|_| random.u8(..8) > 0);
    entitled.unwrap_or_else(|| anyone(random))
}

fn changes(world: &World, random: &mut Rng) -> Vec<Change> {
    let open = random.choice(world.state.authority().proposals());
    if let Some(proposal) = open.filter(|_| random.u8(..4) > 0) {
        return world.state.authority().as_meant(&proposal.changes);
    }
    let (who, role) = (anyone(random), ROLES[random.usize(..3)]);
    let (key, principal) = (who.key(), who.name());
    match random.u8(..16) {
        0..=3 => vec![who.enrolment(), who.grant(role)],
        4..=6 => vec![who.grant(role)],
        7 => vec![who.enrolment()],
        8 => vec![Change::Withdraw { principal, role }],
        9 => vec![who.ending(None)],
        10 => vec![who.ending(Some(random.u64(..world.state.size())))],
        11 if random.bool() => vec![Change::Remove(principal)],
        11 => vec![Change::LimitKey { key, principal }],
        _ => vec![world.policy_change(|policy| {
            (policy.quorum, policy.admin_quorum) = (random.u32(1..4), random.u32(1..3));
            policy.oldest_version += u64::from(random.u8(..5) == 0);
            policy.requester_counts = random.bool();
            if random.u8(..3) == 0 {
                policy.format = Format::Two;
            }
        })],
    }
}

fn statement(world: &mut World, random: &mut Rng) -> Authentic {
    let (version, reason) = (random.u8(..3), String::new());
    let (digest, invite) = (content(version), Who("invite", random.u8(..4)));
    let [admin, reviewer] = [Role::Admin, Role::Reviewer].map(|role| speaker(world, role, random));
    let (who, body) = match random.u8(..28) {
        0..=7 => {
            let authority = world.state.authority();
            let ballot = authority.ballot(&changes(world, random), &admin.name(), world.now);
            (admin, world.amendment(ballot))
        }
        24 | 25 => (
            reviewer,
            Body::Block(world.blocking(&[SPECS[usize::from(version)]])),
        ),
        26 | 27 => (
            reviewer,
            Body::Unblock(world.blocking(&[SPECS[usize::from(version)]])),
        ),
        8..=16 => {
            let mut terms = world.terms(version);
            terms.replace = random.u8(..12) == 0;
            terms
                .scope
                .tools
                .extend((random.u8(..6) == 0).then(|| "one".into()));
            (reviewer, Body::Approve(terms))
        }
        17 => (reviewer, World::revocation(random.bool().then_some(digest))),
        18 => (admin, Body::Erase(Erase { digest, reason })),
        19 => (
            admin,
            world.invitation(invite, random.bool().then(|| anyone(random))),
        ),
        20 => {
            let who = anyone(random);
            return world.sign(who.name(), invite, Body::Join(Join { key: who.key() }));
        }
        21 => {
            let open = world
                .state
                .server(&server())
                .and_then(|leaf| leaf.requests.first());
            let request = open.map(|open| open.id).unwrap_or_default();
            (
                reviewer,
                Body::Deny(Deny {
                    reason,
                    request,
                    server: server(),
                }),
            )
        }
        _ => (
            anyone(random),
            Body::Request(Request {
                automatic: false,
                version: None,
                digest,
                identity: "notes".into(),
                reason,
                server: random
                    .choice(["notes", "memo", "jot"])
                    .unwrap()
                    .parse()
                    .unwrap(),
            }),
        ),
    };
    world.sign(who.name(), who, body)
}

/// What has been accepted, with none of the state's bookkeeping.
#[derive(Default)]
struct Naive {
    /// Each vote since its content was last revoked or erased, with the quorum then in force.
    votes: Vec<(u64, Authentic, u32)>,
    stolen: BTreeMap<PublicKey, u64>,
    amendments: Vec<Authentic>,
    /// Each block that has not been lifted, with everyone who has since voted to lift it.
    blocks: BTreeMap<BlockSpec, BTreeSet<Principal>>,
}

impl Naive {
    fn accept(&mut self, statement: Authentic, index: u64, before: &State, after: &State) {
        let (was, is) = (before.authority(), after.authority());
        let role = |role| assert!(was.roles(&statement.principal).any(|held| held == role));
        let has_changed =
            was.people() != is.people() || was.policy_version() != is.policy_version();
        assert!(is.format() == Format::Two || statement.version == 1);
        assert!(was.format() <= is.format());
        match &statement.body {
            Body::Block(block) => {
                assert!(
                    was.roles(&statement.principal)
                        .any(|held| held != Role::Auditor)
                );
                self.blocks
                    .extend(block.specs.iter().map(|spec| (spec.clone(), [].into())));
            }
            Body::Unblock(unblock) => {
                role(Role::Reviewer);
                for spec in &unblock.specs {
                    let voters = self.blocks.get_mut(spec).unwrap();
                    voters.insert(statement.principal.clone());
                    if !is.blocks().contains_key(spec) {
                        assert!(voters.len() >= was.policy().quorum as usize);
                        self.blocks.remove(spec);
                    }
                }
            }
            Body::Approve(_) => {
                role(Role::Reviewer);
                self.votes
                    .push((index, statement.clone(), was.policy().quorum));
            }
            Body::Revoke(_) | Body::Erase(_) => {
                let only = statement.body.digest();
                self.votes
                    .retain(|(_, vote, _)| only.is_some() && vote.body.digest() != only);
            }
            Body::Authority(amendment) => {
                role(Role::Admin);
                self.amendments.push(statement.clone());
                if has_changed {
                    let is_routine = was.format() == Format::Two
                        && matches!(&amendment.changes[..], [Change::Remove(name) | Change::EndKey { principal: name, .. }]
                            if was.roles(name).next().is_none());
                    let quorum = if is_routine {
                        1
                    } else {
                        was.policy().admin_quorum
                    };
                    self.enact(&was.as_proposed(&amendment.changes), quorum, was);
                }
                return;
            }
            _ => {}
        }
        assert!(!has_changed);
    }

    fn enact(&mut self, changes: &[Change], quorum: u32, authority: &Authority) {
        let is_same = |it: &mut Authentic| matches!(&it.body, Body::Authority(a) if authority.as_proposed(&a.changes) == changes);
        let voters = self
            .amendments
            .extract_if(.., is_same)
            .map(|it| it.principal.clone());
        assert!(BTreeSet::from_iter(voters).len() >= quorum as usize);
        for change in changes {
            if let Change::EndKey {
                key,
                stolen_from: Some(from),
                ..
            } = change
            {
                self.stolen.insert(*key, *from);
            }
        }
    }

    /// Checks that enough people signed exactly this, with keys that were their own.
    fn justifies(&self, approval: &Approval, oldest_version: u64) {
        let honest = self.votes.iter().filter(|(index, vote, _)| {
            let agrees = matches!(&vote.body, Body::Approve(terms) if terms.digest == approval.digest()
                && terms.scope == *approval.scope() && terms.policy >= oldest_version);
            agrees && self.stolen.get(vote.key()).is_none_or(|from| index < from)
        });
        let mut signers = BTreeSet::new();
        let mut running = honest.map(|(_, vote, quorum)| {
            signers.insert(&vote.principal);
            signers.len() >= *quorum as usize
        });
        assert!(running.any(|is_enough| is_enough), "{approval:?}");
    }
}

#[test]
fn no_play_forges_an_approval_strands_a_quorum_or_makes_a_client_doubt_an_honest_ledger() {
    let (mut kinds, mut shared) = (BTreeSet::new(), 0);
    for seed in 0..12 {
        let (mut random, mut world, mut naive) =
            (Rng::with_seed(seed), World::new(), Naive::default());
        let (mut trust, mut sent) = (world.pin(), Vec::<Authentic>::new());
        for step in 0..160 {
            world.now = world.now.plus(random.u64(..40));
            // Some are held back for a while, and some are replayed.
            sent.push(statement(&mut world, &mut random));
            let delay = if random.u8(..6) == 0 {
                random.usize(..sent.len().min(5))
            } else {
                0
            };
            let (statement, before) = (sent[sent.len() - 1 - delay].clone(), world.state.clone());
            let Ok(index) = world.send(&statement) else {
                continue;
            };
            kinds.insert(statement.body.kind());
            naive.accept(statement, index, &before, &world.state);

            let policy = world.state.authority().policy();
            assert!(
                world
                    .state
                    .authority()
                    .blocks()
                    .keys()
                    .eq(naive.blocks.keys())
            );
            for (role, quorum) in [
                (Role::Admin, policy.admin_quorum),
                (Role::Reviewer, policy.quorum),
            ] {
                let people = BTreeSet::from_iter(holders(&world, role).into_iter().map(Who::name));
                assert!(people.len() >= quorum as usize, "seed {seed}, step {step}");
            }
            for approval in world.approvals().iter().filter(|it| it.is_quorate()) {
                naive.justifies(approval, policy.oldest_version);
                shared += usize::from(approval.quorum > 1);
            }
            let who = anyone(&mut random);
            let is_enrolled = world.state.authenticate(&who.name(), &who.key()).is_ok();
            let answer = world.look_up(who, &trust);
            assert_eq!(
                answer.is_ok(),
                is_enrolled,
                "seed {seed}, step {step}: {:?}",
                answer.err()
            );
            if let Ok(standing) = answer {
                assert_eq!(standing.approvals(), world.approvals());
                assert_eq!(standing.held().authority(), world.state.authority());
                trust.held = Some(standing.held().clone());
            }
        }
        let mut saved = Vec::new();
        world.state.save(&mut saved);
        assert_eq!(
            State::load(&saved).unwrap().authority(),
            world.state.authority()
        );
        let mut audit = Audit::new(trust.ledger);
        for Record { entry, signed } in &world.records {
            audit
                .step(entry, &Authentic::parse(signed.get().as_bytes()).unwrap())
                .unwrap();
        }
    }
    assert!(
        kinds.len() == 10 && shared > 20,
        "play was too tame: {kinds:?}, {shared}"
    );
}
