//! Timing, and reporting figures against their goals.

pub mod fill;
pub mod load;

use std::{
    env, fmt, fs,
    time::{Duration, Instant},
};

/// `size`, or less in a trial run.
pub fn sized(size: usize) -> usize {
    let shrink = env::var("CONSENT_BENCH_SHRINK").map_or(1, |text| text.parse().unwrap());
    (size / shrink).max(1)
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The median time of each of `works`. They take turns, so that noise falls on all alike.
pub fn medians<const N: usize>(rounds: usize, mut works: [&mut dyn FnMut(); N]) -> [Duration; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        works
            .iter_mut()
            .zip(&mut times)
            .for_each(|(work, times)| times.push(timed(work)));
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    })
}

/// The resident memory of the process `id`.
pub fn resident(id: u32) -> Figure {
    memory_of(id, "VmRSS:")
}

/// One figure of memory in the status of the process `id`.
pub fn memory_of(id: u32, field: &str) -> Figure {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    Figure::Megabytes(line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    PerSecond(f64),
    Megabytes(f64),
}

impl Figure {
    pub fn rate(count: usize, time: Duration) -> Self {
        Self::PerSecond(count as f64 / time.as_secs_f64())
    }

    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::PerSecond(value) | Self::Megabytes(value) => value,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => write!(f, "{time:.1?}"),
            Self::PerSecond(rate) => write!(f, "{rate:.0}/s"),
            Self::Megabytes(size) => write!(f, "{size:.1} MB"),
        }
    }
}

/// What our figure divided by the baseline's should be.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// Prints a row: our figure, the named baseline's, and their ratio against the goal.
pub fn compare(
    work: &str,
    ours: impl Into<Figure>,
    (name, baseline): (&str, impl Into<Figure>),
    goal: Goal,
) {
    let (ours, baseline) = (ours.into(), baseline.into());
    let ratio = ours.value() / baseline.value();
    let (goal, is_met) = match goal {
        Goal::AtLeast(least) => (format!("at least {least:.2}"), ratio >= least),
        Goal::AtMost(most) => (format!("at most {most:.2}"), ratio <= most),
    };
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("| {work} | {ours} | {name}: {baseline} | {ratio:.2} | {goal}: {verdict} |");
}

/// Prints a row that has no baseline.
pub fn state(work: &str, ours: impl Into<Figure>) {
    println!("| {work} | {} | | | |", ours.into());
}

/// Whether other people's programs may run here. If not, `topic` has been run again with no
/// network, or said to need them.
pub fn is_offline(topic: &str) -> bool {
    use std::process::{Command, Stdio};

    const MARK: &str = "CONSENT_BENCH_OFFLINE";
    if env::var_os("CONSENT_TEST_PEERS").is_none() {
        println!("| Not run: set CONSENT_TEST_PEERS, as .ci/run does | | | | |");
        return false;
    } else if env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/offline"));
    again
        .arg(env::current_exe().unwrap())
        .arg(topic)
        .env(MARK, "1");
    let output = again.stderr(Stdio::inherit()).output().unwrap();
    let rows = String::from_utf8_lossy(&output.stdout);
    print!("{}", rows.rsplit("---|\n").next().unwrap());
    assert!(output.status.success());
    false
}
