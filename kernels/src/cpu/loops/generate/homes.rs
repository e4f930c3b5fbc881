//! Decides which cursors and which long-lived values keep a register for their whole life.
//!
//! A *stretch* is straight-line code between two controls. A value that outlives its stretch has one home, a
//! register or memory, so that nothing has to be shuffled where loops meet. The most used come first, for as long as
//! each stretch keeps enough registers for its own values.

use super::assembler::Assembler;
use super::blueprint::Blueprint;
use super::instruction::{Address, Control, Form, Item, Listing, Operand};
use super::target::Encode;
use crate::Sorting;

/// When a value is made and last needed, as positions in the listing.
#[derive(Clone, Copy, Default)]
pub struct Life {
    pub start: usize,
    pub end: usize,
    /// Whether it outlives its stretch.
    pub long: bool,
    /// Its register, if it keeps one.
    pub pinned: Option<u8>,
    made: bool,
    lazy: bool,
    uses: usize,
    first_use: usize,
    /// About how often it is used in a call, and how often its busiest stretch runs.
    weight: f32,
    hottest: f32,
}

pub struct Homes {
    pub lives: Vec<Life>,
    /// For each stretch and class, the registers that are not pinned.
    pub free: Vec<[u32; 2]>,
    /// The register of each cursor, and then of each level's count of positions left.
    pub general: Vec<Option<u8>>,
}

/// The fewest registers of each class that any instruction can be given its operands in.
const FEWEST: [usize; 2] = [4, 3];

impl Homes {
    pub fn new(blueprint: &Blueprint, listing: &Listing) -> Homes {
        let cursors = blueprint.steps.len();
        let mut lives = vec![Life::default(); listing.classes.len()];
        let mut general = vec![0.0; cursors + blueprint.levels.len()];
        let (mut stretch_of, mut frequencies) = (Vec::with_capacity(listing.items.len()), vec![1.0f32]);
        // For each open loop: where it starts, how often the code around it runs, and the outer values that it uses.
        let mut open: Vec<(usize, f32, Vec<usize>)> = Vec::new();
        for (position, item) in listing.items.iter().enumerate() {
            let (stretch, mut frequency) = (frequencies.len() - 1, frequencies[frequencies.len() - 1]);
            stretch_of.push(stretch);
            match *item {
                Item::Vector(instruction, result) => {
                    if let Operand::Memory(Address::At(cursor, _) | Address::Cells { cursor, .. }) =
                        instruction.second
                    {
                        general[cursor] += frequency;
                    }
                    for value in instruction.operands().chain(result) {
                        let life = &mut lives[value.index()];
                        if !life.made {
                            let lazy = instruction.form == Form::Lazy;
                            *life = Life { start: position, end: position, made: true, lazy, ..*life };
                            continue;
                        }
                        life.first_use = if life.uses == 0 { position } else { life.first_use };
                        (life.end, life.uses) = (position, life.uses + 1);
                        (life.weight, life.hottest) = (life.weight + frequency, life.hottest.max(frequency));
                        life.long |= stretch_of[life.start] != stretch;
                        if let Some((.., used)) = open.iter_mut().find(|(top, ..)| *top > life.start) {
                            used.push(value.index());
                        }
                    }
                    continue;
                }
                Item::Control(_, Control::Top { rounds, .. }) => {
                    open.push((position, frequency, Vec::new()));
                    frequency *= rounds.min(64) as f32;
                }
                Item::Control(level, Control::Bottom { .. } | Control::Again) => {
                    general[cursors + level] += 2.0 * frequency;
                    let (_, outside, used) = open.pop().expect("a loop is open");
                    used.into_iter().for_each(|value| lives[value].end = position);
                    frequency = outside;
                }
                Item::Control(..) => {}
                Item::Prefetch(..) | Item::Foresee { .. } => continue,
            }
            frequencies.push(frequency);
        }
        let free = pin(blueprint, listing, &mut lives, &stretch_of, &frequencies);
        Homes { lives, free, general: rank(&general) }
    }
}

/// Gives the general registers to the heaviest.
fn rank(weights: &[f32]) -> Vec<Option<u8>> {
    let mut order: Vec<usize> = (0..weights.len()).filter(|&at| weights[at] > 0.0).collect();
    // Positive floats have the order of their bits.
    order.order_by(|&at| !weights[at].to_bits());
    let mut registers = vec![None; weights.len()];
    order.into_iter().zip(Assembler::HOMES).for_each(|(at, &register)| registers[at] = Some(register));
    registers
}

/// For each stretch and class, the most values of its own that are in registers at once.
fn pressures(listing: &Listing, lives: &[Life], stretch_of: &[usize], stretches: usize) -> Vec<[usize; 2]> {
    let mut changes = vec![[0isize; 2]; listing.items.len()];
    for (life, &class) in lives.iter().zip(&listing.classes).filter(|(life, _)| life.made && !life.long) {
        changes[if life.lazy { life.first_use } else { life.start }][class as usize] += 1;
        changes[life.end][class as usize] -= 1;
    }
    let (mut most, mut live) = (vec![[0; 2]; stretches], [0; 2]);
    for (change, &stretch) in changes.iter().zip(stretch_of) {
        for class in 0..2 {
            live[class] += change[class];
            most[stretch][class] = most[stretch][class].max(live[class] as usize);
        }
    }
    most
}

fn pin(
    blueprint: &Blueprint,
    listing: &Listing,
    lives: &mut [Life],
    stretch_of: &[usize],
    frequencies: &[f32],
) -> Vec<[u32; 2]> {
    let all = Assembler::registers(blueprint.set);
    let mut free = vec![all; frequencies.len()];
    let pressures = pressures(listing, lives, stretch_of, frequencies.len());
    let worthwhile =
        |life: &Life| life.long && (!life.lazy || life.hottest > frequencies[stretch_of[life.start]]);
    let mut order: Vec<usize> = (0..lives.len()).filter(|&value| worthwhile(&lives[value])).collect();
    order.order_by(|&value| !lives[value].weight.to_bits());
    for value in order {
        let (life, class) = (&mut lives[value], listing.classes[value]);
        let (class, stretches) = (class as usize, stretch_of[life.start]..=stretch_of[life.end]);
        let has_room = |stretch: usize| {
            let own = (pressures[stretch][class] + 1).min(all[class].count_ones() as usize * 3 / 4);
            let reserved = if frequencies[stretch] < life.hottest { 0 } else { own };
            free[stretch][class].count_ones() as usize > reserved.max(FEWEST[class])
        };
        let common = stretches.clone().fold(u32::MAX, |common, stretch| common & free[stretch][class]);
        if common != 0 && stretches.clone().all(has_room) {
            life.pinned = Some(common.ilog2() as u8);
            stretches.for_each(|stretch| free[stretch][class] &= !(1 << common.ilog2()));
        }
    }
    free
}
