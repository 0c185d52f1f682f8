//! Preloaded into the service, this stands between it and the C library's file system calls.
//!
//! - `FAULT_DIR`: only calls on paths under it count, and none on its indexes or its reserve.
//! - `FAULT_THREAD`, `FAULT_AT`, `FAULT_HOW`: that call of the threads with that name, counting from
//!   1, is `lost`, is `done` but reported failed, or is a `kill`. The journal gets the call's name,
//!   and that of each thread that makes a call.
//! - `FAULT_JOURNAL`: gets a line for each change that succeeds, and for each answer that is sent.
//! - `FAULT_CLOCK`: a file that holds the seconds to add to the time of day.

use std::{
    cell::Cell,
    collections::BTreeMap,
    env,
    ffi::{CStr, c_char, c_int, c_long, c_void},
    fs,
    io::Write as _,
    mem, slice,
    sync::Mutex,
};

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
    fn raise(signal: c_int) -> c_int;
    fn lseek64(fd: c_int, offset: i64, whence: c_int) -> i64;
}

const RTLD_NEXT: isize = -1;
const EIO: c_int = 5;
const SIGKILL: c_int = 9;
const SEEK_CUR: c_int = 1;
const O_CREAT: c_int = 0o100;

/// Counted by thread, as threads take turns differently on each run. It is held through each call,
/// so that the journal's order is the real one.
static CALLS: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Runs `work`, unless this thread is already within the shim.
fn outermost<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if IS_INSIDE.replace(true) {
        return None;
    }
    let outcome = work();
    IS_INSIDE.set(false);
    outcome
}

fn journal(line: String) {
    if let Ok(path) = env::var("FAULT_JOURNAL") {
        let file = fs::OpenOptions::new().create(true).append(true).open(path);
        file.unwrap().write_all((line + "\n").as_bytes()).unwrap();
    }
}

fn within(path: String) -> Option<String> {
    let rest = path.strip_prefix(&env::var("FAULT_DIR").ok()?)?;
    (!rest.starts_with("/index") && rest != "/reserve" && !rest.contains(' '))
        .then(|| format!("/{}", rest.trim_start_matches('/')))
}

fn named(path: *const c_char) -> Option<String> {
    // The standard library probes for `statx` with no path.
    (!path.is_null()).then_some(())?;
    within(unsafe { CStr::from_ptr(path) }.to_str().ok()?.into())
}

fn opened(fd: c_int) -> Option<String> {
    within(
        fs::read_link(format!("/proc/self/fd/{fd}"))
            .ok()?
            .to_str()?
            .into(),
    )
}

fn hex(bytes: *const u8, count: isize) -> String {
    let bytes = unsafe { slice::from_raw_parts(bytes, count as usize) };
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn intercept(
    name: &str,
    path: &str,
    failure: isize,
    real: impl Fn() -> isize,
    change: impl Fn(isize) -> Option<String>,
) -> isize {
    let mut calls = CALLS.lock().unwrap();
    let is_due = env::var("FAULT_THREAD").is_ok_and(|wanted| {
        let thread = fs::read_to_string("/proc/thread-self/comm").unwrap();
        let count = calls
            .entry(thread.trim().into())
            .or_insert_with_key(|thread| {
                journal(format!("thread {thread}"));
                0
            });
        *count += 1;
        thread.trim() == wanted && env::var("FAULT_AT") == Ok(count.to_string())
    });
    let how = env::var("FAULT_HOW").ok().filter(|_| is_due);
    if how.is_some() {
        journal(format!("fault {name} {path}"));
    }
    let mut outcome = match how.as_deref() {
        Some("kill") => unsafe { raise(SIGKILL) as isize },
        Some("lost") => failure,
        _ => real(),
    };
    let mut errno = unsafe { *__errno_location() };
    if outcome != failure
        && let Some(change) = change(outcome)
    {
        journal(change);
    }
    if how.is_some() {
        (outcome, errno) = (failure, EIO);
    }
    unsafe { *__errno_location() = errno };
    outcome
}

macro_rules! real {
    ($name:ident($($type:ty),*) -> $result:ty) => {
        unsafe {
            let symbol = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
            mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> $result>(symbol)
        }
    };
}

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $failure:literal, $target:expr, |$path:pat_param, $outcome:pat_param| $change:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> $result {
            let real = || real!($name($($type),*) -> $result)($($argument),*) as isize;
            let intercepted = outermost(|| {
                let path = $target?;
                Some(intercept(stringify!($name), &path, $failure, real, |$outcome| {
                    let $path = &path;
                    $change
                }))
            });
            intercepted.unwrap_or_else(real) as $result
        }
    )*};
}

type Path = *const c_char;
type Out = *mut c_void;

calls! {
    open64(path: Path, flags: c_int, mode: c_int) -> c_int, -1, named(path),
        |path, _| (flags & O_CREAT != 0).then(|| format!("create {path}"));
    write(fd: c_int, bytes: *const u8, count: usize) -> isize, -1, opened(fd),
        |path, count| Some(format!("write {path} {} {}", unsafe { lseek64(fd, 0, SEEK_CUR) } - count as i64, hex(bytes, count)));
    ftruncate64(fd: c_int, length: i64) -> c_int, -1, opened(fd), |path, _| Some(format!("truncate {path} {length}"));
    fsync(fd: c_int) -> c_int, -1, opened(fd), |path, _| Some(format!("sync {path}"));
    fdatasync(fd: c_int) -> c_int, -1, opened(fd), |path, _| Some(format!("sync {path}"));
    rename(from: Path, to: Path) -> c_int, -1, named(from), |path, _| Some(format!("rename {path} {}", named(to)?));
    unlink(path: Path) -> c_int, -1, named(path), |path, _| Some(format!("remove {path}"));
    mkdir(path: Path, mode: c_int) -> c_int, -1, named(path), |path, _| Some(format!("mkdir {path}"));
    read(fd: c_int, bytes: Out, count: usize) -> isize, -1, opened(fd), |_, _| None;
    pread64(fd: c_int, bytes: Out, count: usize, offset: i64) -> isize, -1, opened(fd), |_, _| None;
    flock(fd: c_int, operation: c_int) -> c_int, -1, opened(fd), |_, _| None;
    opendir(path: Path) -> isize, 0, named(path), |_, _| None;
    statx(fd: c_int, path: Path, flags: c_int, mask: c_int, out: Out) -> c_int, -1, named(path).or_else(|| opened(fd)), |_, _| None;
}

#[unsafe(no_mangle)]
extern "C" fn send(fd: c_int, bytes: *const u8, count: usize, flags: c_int) -> isize {
    outermost(|| {
        let _calls = CALLS.lock();
        journal(format!("send / 0 {}", hex(bytes, count as isize)));
        Some(())
    });
    real!(send(c_int, *const u8, usize, c_int) -> isize)(fd, bytes, count, flags)
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: *mut c_long) -> c_int {
    const TIME_OF_DAY: c_int = 0;
    let shift = || {
        fs::read_to_string(env::var("FAULT_CLOCK").ok()?)
            .ok()?
            .parse::<c_long>()
            .ok()
    };
    let shift = (clock == TIME_OF_DAY).then(|| outermost(shift)).flatten();
    let outcome = real!(clock_gettime(c_int, *mut c_long) -> c_int)(clock, time);
    unsafe { *time += shift.unwrap_or(0) };
    outcome
}
