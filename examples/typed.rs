//! typed.c in Rust, with no crate: two questions about each text on the command line.
//!
//!     rustc --edition 2021 typed.rs $(pkg-config --libs-only-L layac)
//!     ./typed "$(layac pull starter)" "I was billed twice." "The app crashes."
use std::env::args_os;
use std::ffi::{c_void, CStr, CString};
use std::os::raw::{c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::ptr::{null, null_mut};

type Handle = *mut c_void;

const TEAMS: [&str; 3] = ["billing", "technical", "sales"];
const CHOICE: c_int = 0;
const NOUL: c_int = 2;

#[repr(C)]
struct QuestionSpec {
    id: *const c_char,
    kind: c_int,
    instructions: *const c_char,
    labels: *const *const c_char,
    descriptions: *const *const c_char,
    option_count: usize,
}

#[repr(C)]
struct State {
    text: *const u8,
    bytes: usize,
    is_json: bool,
    value: *const c_void,
}

/// The first members of layac_query_options. `size` tells the library where they end.
#[repr(C)]
struct QueryOptions {
    size: usize,
    long_input: *const c_char,
    many_options: *const c_char,
    stability: bool,
    clean_mail: bool,
    min_confidence: f64,
}

/// The first members of layac_result, which the library owns.
#[repr(C)]
struct StateResult {
    status: c_int,
    error_code: *const c_char,
    error_message: *const c_char,
}

/// The first members of layac_answer.
#[repr(C)]
struct Answer {
    question: *const c_void,
    pick: usize,
    probabilities: *const f64,
    confidence: f64,
    score: f64,
    sharpness: f64,
    act_probability: f64,
    doubt: c_int,
}

#[link(name = "layac")]
extern "C" {
    fn layac_error_message() -> *const c_char;
    fn layac_model_open(path: *const c_char, options: *const c_void, model: &mut Handle) -> c_int;
    fn layac_model_release(model: Handle);
    fn layac_engine_create(model: Handle, options: *const c_void, engine: &mut Handle) -> c_int;
    fn layac_engine_release(engine: Handle);
    fn layac_query_create(
        engine: Handle,
        questions: *const QuestionSpec,
        count: usize,
        options: &QueryOptions,
        query: &mut Handle,
    ) -> c_int;
    fn layac_query_release(query: Handle);
    fn layac_ask(
        query: Handle,
        states: *const State,
        count: usize,
        options: *const c_void,
        job: &mut Handle,
    ) -> c_int;
    fn layac_job_result_at(job: Handle, state: usize) -> *const StateResult;
    fn layac_result_answer(result: *const StateResult, question: usize) -> *const Answer;
    fn layac_job_free(job: Handle);
}

/// Each text ends with a NUL.
fn question(id: &'static str, kind: c_int, text: &'static str, labels: &[*const c_char]) -> QuestionSpec {
    QuestionSpec {
        id: id.as_ptr().cast(),
        kind,
        instructions: text.as_ptr().cast(),
        labels: labels.as_ptr(),
        descriptions: null(),
        option_count: labels.len(),
    }
}

unsafe fn print_result(result: &StateResult) {
    if result.status != 0 {
        println!("refused: {}", CStr::from_ptr(result.error_message).to_string_lossy());
        return;
    }
    let team = &*layac_result_answer(result, 0);
    let refund = &*layac_result_answer(result, 1);
    println!(
        "{} {:.3}, refund {} {:.3}{}",
        TEAMS[team.pick],
        team.confidence,
        ["no", "yes"][refund.pick],
        refund.confidence,
        if team.doubt != 0 || refund.doubt != 0 { ", for review" } else { "" }
    );
}

fn main() -> ExitCode {
    let mut texts: Vec<Vec<u8>> = args_os().skip(1).map(OsStringExt::into_vec).collect();
    if texts.len() < 2 {
        eprintln!("usage: typed CHECKPOINT_FOLDER TEXT...");
        return ExitCode::from(2);
    }
    let folder = CString::new(texts.remove(0)).expect("an argument holds no NUL");
    let states: Vec<State> = texts
        .iter()
        .map(|text| State { text: text.as_ptr(), bytes: text.len(), is_json: false, value: null() })
        .collect();
    let teams = TEAMS.map(|team| CString::new(team).expect("a team holds no NUL"));
    let labels: Vec<*const c_char> = teams.iter().map(|team| team.as_ptr()).collect();
    let questions = [
        question("team\0", CHOICE, "Who should handle this?\0", &labels),
        question("refund\0", NOUL, "Is this about a refund?\0", &[]),
    ];
    let options = QueryOptions {
        size: std::mem::size_of::<QueryOptions>(),
        long_input: null(),
        many_options: null(),
        stability: false,
        clean_mail: false,
        min_confidence: 0.6,
    };

    let [mut model, mut engine, mut query, mut job]: [Handle; 4] = [null_mut(); 4];
    // The library copies what it is given, and what it gives back lives until the job is freed.
    unsafe {
        let answered = layac_model_open(folder.as_ptr(), null(), &mut model) == 0
            && layac_engine_create(model, null(), &mut engine) == 0
            && layac_query_create(engine, questions.as_ptr(), questions.len(), &options, &mut query) == 0
            && layac_ask(query, states.as_ptr(), states.len(), null(), &mut job) == 0;
        if answered {
            (0..states.len()).for_each(|state| print_result(&*layac_job_result_at(job, state)));
        } else {
            eprintln!("typed: {}", CStr::from_ptr(layac_error_message()).to_string_lossy());
        }
        layac_job_free(job);
        layac_query_release(query);
        layac_engine_release(engine);
        layac_model_release(model);
        ExitCode::from(u8::from(!answered))
    }
}
