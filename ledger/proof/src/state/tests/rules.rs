use super::*;
use crate::{
    state::Ending,
    statement::{Drift, Erase, Request},
};

const RITA: Who = Who("rita", 0);
const ROB: Who = Who("rob", 0);
const ZOE: Who = Who("zoe", 0);

fn request(version: u8) -> Body {
    let (digest, identity) = (content(version), "notes".into());
    Body::Request(Request {
        automatic: false,
        version: None,
        digest,
        identity,
        reason: String::new(),
        server: server(),
    })
}

#[test]
fn raising_the_quorum_ends_no_approval_even_if_it_is_signed_again_and_lowering_completes_none() {
    let mut world = World::with_reviewers(&[RITA], 1);
    world.approve(RITA, 1).unwrap();
    world.set_policy(|policy| policy.quorum = 2);
    world.approve(RITA, 1).unwrap();
    world.approve(RITA, 2).unwrap();
    world.set_policy(|policy| policy.quorum = 1);
    assert_eq!(world.approved(), [1]);
    world.approve(RITA, 2).unwrap();
    assert_eq!(world.approved(), [1, 2]);
}

#[test]
fn a_removed_reviewers_vote_holds_up_a_finished_approval_and_completes_no_other() {
    let mut world = World::with_reviewers(&[RITA, ROB], 2);
    for (who, version) in [(ROB, 1), (RITA, 1), (ROB, 2)] {
        world.approve(who, version).unwrap();
    }
    world
        .amend(ADMIN, vec![Change::Remove(ROB.name())])
        .unwrap();
    world.approve(RITA, 1).unwrap();
    world.approve(RITA, 2).unwrap();
    assert_eq!(world.approved(), [1]);
}

#[test]
fn a_replacement_acts_when_it_reaches_its_quorum_and_never_again() {
    let mut world = World::with_reviewers(&[RITA, ROB], 2);
    let approve_fully =
        |world: &mut World, version| [RITA, ROB].map(|who| world.approve(who, version).unwrap());
    approve_fully(&mut world, 1);
    let replacing = Approve {
        replace: true,
        ..world.terms(2)
    };
    world.say(RITA, Body::Approve(replacing)).unwrap();
    assert_eq!(world.approved(), [1]);
    world.approve(ROB, 2).unwrap();
    assert_eq!(world.approved(), [2]);
    approve_fully(&mut world, 3);
    world.approve(ADMIN, 2).unwrap();
    assert_eq!(world.approved(), [2, 3]);
}

#[test]
fn a_thiefs_vote_lends_an_approval_neither_weight_nor_its_time() {
    let mut world = World::with_reviewers(&[RITA, ROB], 1);
    let honest = world.approve(RITA, 1).unwrap();
    let stolen = world.approve(ROB, 1).unwrap();
    world.amend(ADMIN, vec![ROB.ending(Some(stolen))]).unwrap();
    let approval = &world.approvals()[0];
    assert_eq!(
        (approval.latest.index, approval.reviewers.len()),
        (honest, 1)
    );
}

#[test]
fn a_proposal_lapses_after_a_week_and_loses_the_vote_of_an_ended_key() {
    let mut world = World::new();
    let staff = [RITA, ZOE]
        .into_iter()
        .flat_map(|who| [who.enrolment(), who.grant(Role::Admin)]);
    world.amend(ADMIN, staff.collect()).unwrap();
    world.set_policy(|policy| policy.admin_quorum = 2);
    let is_enrolled = |world: &World| world.state.authenticate(&ROB.name(), &ROB.key()).is_ok();

    world.amend(ADMIN, vec![ROB.enrolment()]).unwrap();
    world.now = world.now.plus(7 * 24 * 3600);
    world.amend(ZOE, vec![ROB.enrolment()]).unwrap();
    assert!(!is_enrolled(&world));
    for admin in [ADMIN, RITA] {
        world.amend(admin, vec![ZOE.ending(Some(0))]).unwrap();
    }
    world.amend(ADMIN, vec![ROB.enrolment()]).unwrap();
    assert!(!is_enrolled(&world));
    world.amend(RITA, vec![ROB.enrolment()]).unwrap();
    assert!(is_enrolled(&world));
}

#[test]
fn one_admin_under_two_keys_is_one_vote() {
    let (mut world, spare) = (World::new(), Who("admin", 1));
    world
        .amend(
            ADMIN,
            vec![spare.enrolment(), ZOE.enrolment(), ZOE.grant(Role::Admin)],
        )
        .unwrap();
    world.set_policy(|policy| policy.admin_quorum = 2);
    world.amend(ADMIN, vec![ROB.enrolment()]).unwrap();
    let second = world.amend(spare, vec![ROB.enrolment()]);
    assert_eq!(second, Err(Violation::AlreadyVoted(ADMIN.name())));
}

#[test]
fn the_ledgers_own_key_is_never_a_principals_nor_the_other_way_round() {
    let mut world = World::new();
    let refusals =
        [LEDGER.enrolment(), Change::LedgerKey(ADMIN.key())].map(|it| world.amend(ADMIN, vec![it]));
    assert_eq!(
        refusals,
        [LEDGER, ADMIN].map(|who| Err(Violation::KeyInUse(who.key())))
    );
}

#[test]
fn a_statement_is_taken_once_and_only_near_its_own_time() {
    let mut world = World::new();
    let statement = world.sign(ADMIN.name(), ADMIN, request(1));
    let index = world.send(&statement).unwrap();
    for (seconds, is_remembered) in [(299, true), (1, true), (1, false)] {
        world.now = world.now.plus(seconds);
        world.say(ADMIN, request(1)).unwrap();
        let refusal = world.send(&statement).unwrap_err();
        assert_eq!(
            refusal == Violation::Repeated(index),
            is_remembered,
            "{refusal}"
        );
    }
}

#[test]
fn a_member_invited_with_a_stolen_key_keeps_no_groups_when_vouched_for_again() {
    let (mut world, invite) = (World::new(), Who("invite", 0));
    world
        .amend(ADMIN, vec![ZOE.enrolment(), ZOE.grant(Role::Admin)])
        .unwrap();
    world.say(ZOE, world.invitation(invite, None)).unwrap();
    world.join(ROB, invite).unwrap();
    assert_eq!(world.look_up(ROB, &world.pin()).unwrap().groups().len(), 1);
    world.amend(ADMIN, vec![ZOE.ending(Some(0))]).unwrap();
    assert_eq!(world.join(RITA, invite), Err(Violation::InviteEnded));
    assert_eq!(
        world.say(ROB, request(1)),
        Err(Violation::UnknownKey(ROB.name()))
    );
    world.amend(ADMIN, vec![ROB.enrolment()]).unwrap();
    assert_eq!(world.look_up(ROB, &world.pin()).unwrap().groups().len(), 0);
}

#[test]
fn erasure_marks_what_was_only_requested_and_leaves_it_open_to_a_fresh_approval() {
    let mut world = World::new();
    world.say(ADMIN, request(1)).unwrap();
    let erase = || {
        Body::Erase(Erase {
            digest: content(1),
            reason: String::new(),
        })
    };
    world.say(ADMIN, erase()).unwrap();
    let leaf = world.state.server(&server()).unwrap();
    assert_eq!(
        (leaf.requests.len(), leaf.ended[0].how),
        (0, Ending::Erased)
    );
    world.approve(ADMIN, 1).unwrap();

    let held_back = world.terms(1);
    world.say(ADMIN, erase()).unwrap();
    assert_eq!(
        world.say(ADMIN, Body::Approve(held_back)),
        Err(Violation::RevocationNotLifted)
    );
    assert!(world.approved().is_empty());
}

#[test]
fn any_number_of_drifts_open_one_request_and_a_member_has_a_limit_of_requests() {
    let mut world = World::with_reviewers(&[RITA], 1);
    world.approve(ADMIN, 0).unwrap();
    for version in 1..20 {
        let (approved, digest) = (content(0), Some(content(version)));
        let drift = Drift {
            approved,
            digest,
            fields: Vec::new(),
            server: server(),
        };
        world.say(RITA, Body::Drift(drift)).unwrap();
    }
    let taken = (20..40).filter(|version| world.say(RITA, request(*version)).is_ok());
    assert_eq!(taken.count(), 8);
    assert_eq!(world.state.server(&server()).unwrap().requests.len(), 9);
    assert_eq!(world.approved(), [0]);
}
