//! An interrupt stops one session, and no other in the process.

use std::io::{self, Read, Write};
use std::thread;

use tl::Session;
use tl_runtime::device::DeviceId;
use tl_runtime::{Environment, GpuPolicy, Interrupt, Machine};

use crate::{call, compile, elements, run, session, session_of};

fn session_with(interrupt: &Interrupt, output: impl Write + 'static) -> Session {
    let environment = Environment { interrupt: interrupt.clone(), ..Environment::default() };
    session_of(Machine::new(GpuPolicy::Off, 2, Box::new(output), environment), DeviceId::Cpu)
}

fn value_of_x(session: &mut Session) -> Vec<f32> {
    let get = compile(session, "fn() => x", &[]);
    elements(&call(session, &get, &[])[0])
}

#[test]
fn one_session_is_interrupted_while_another_finishes() {
    let (interrupt, (mut printed, output)) = (Interrupt::default(), io::pipe().unwrap());
    let flag = interrupt.clone();
    let endless = thread::spawn(move || {
        let mut session = session_with(&flag, output);
        run(&mut session, "let x = ones(2)");
        let error = session.run("main.tl", "print('started')\nwhile true { x = x * 2 }").unwrap_err();
        (error.render(&session.sources).contains("interrupted")).then(|| {
            flag.clear();
            run(&mut session, "x = x + 1");
            value_of_x(&mut session)
        })
    });
    printed.read_exact(&mut [0; "started\n".len()]).unwrap();

    let mut other = session("let x = zeros(2)");
    let raise = interrupt.clone();
    let raising = thread::spawn(move || raise.raise());
    run(&mut other, "for i in range(1000) { x = x + i }");
    raising.join().unwrap();
    assert_eq!(endless.join().unwrap(), Some(vec![2.0, 2.0]));

    // The other thread has cleared its flag. While it is raised again, this session still compiles and runs.
    interrupt.raise();
    run(&mut other, "for i in range(1000) { x = x + i }");
    assert_eq!(value_of_x(&mut other), [999_000.0, 999_000.0]);
}

#[test]
fn a_raised_flag_stops_compiling_until_it_is_cleared() {
    let mut session = session("let x = ones(2)");
    session.interrupt().raise();
    let error = session.compile("fn() => x", &[]).err().unwrap();
    assert!(error.render(&session.sources).contains("interrupted"));
    session.interrupt().clear();
    assert_eq!(value_of_x(&mut session), [1.0, 1.0]);
}
