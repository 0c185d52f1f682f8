//! Each machine's latest inventory, so that a view of the fleet need not read the log.

use serde::{Deserialize, Serialize};

use super::{Leaf, State};
use crate::{Device, Digest, Principal, Time, statement::Inventory};

/// A machine that has listed its servers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// What it calls itself.
    pub device: Device,
    /// The digest of its latest inventory, which may since have been erased.
    pub digest: Digest,
    /// The index of that statement.
    pub index: u64,
    /// Whose it is.
    pub principal: Principal,
    /// When that was recorded.
    pub time: Time,
}

impl State {
    /// Every machine, in no useful order.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.map.values().filter_map(|leaf| match leaf {
            Leaf::Machine(machine) => Some(machine),
            _ => None,
        })
    }

    pub(super) fn take_inventory(
        &mut self,
        principal: &Principal,
        inventory: &Inventory,
        index: u64,
        time: Time,
    ) {
        let machine = Machine {
            device: inventory.device.clone(),
            digest: inventory.digest,
            index,
            principal: principal.clone(),
            time,
        };
        // No principal has a space, so no two machines share a key.
        let key = Digest::of(format!("machine/{principal} {}", machine.device));
        self.map.insert(key, Leaf::Machine(machine));
    }
}
