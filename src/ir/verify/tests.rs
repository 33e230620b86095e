//! Programs that the verifier must refuse, each beside one that differs from it in that way alone.

use tl_kernels::{BinaryOp, DType};
use tl_runtime::device::DeviceId;
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use super::{Stage, verify};
use crate::ir::{
    Block, Builder, Control, Coordinate, Elementwise, Instruction, Iota, Op, Placement, Schedule, Size, TensorType,
    Transfer, Type, Value, View, Window,
};
use crate::source::{Sources, Span};

const GPU: Placement = Placement::On(DeviceId::Cuda(0));

struct Draft {
    builder: Builder,
    span: Span,
}

impl Draft {
    fn constant(&mut self, constant: Constant) -> Value {
        let ty = Type::Host(constant.kind());
        self.builder.emit(Op::Host(HostOp::Constant(constant)), Vec::new(), ty, self.span)
    }

    fn vector(
        &mut self,
        op: impl Into<Op>,
        operands: &[Value],
        length: impl Into<Size>,
        placement: Placement,
    ) -> Value {
        let ty = TensorType { dtype: DType::I64, shape: vec![length.into()], placement };
        self.builder.emit(op.into(), operands.to_vec(), Type::Tensor(ty), self.span)
    }

    fn iota(&mut self, length: impl Into<Size>) -> Value {
        self.vector(Iota(0), &[], length, Placement::CPU)
    }

    fn allocate(&mut self) -> Value {
        self.vector(Op::Schedule(Schedule::Allocate), &[], 4, Placement::CPU)
    }

    fn statement(&mut self, op: Op, operands: &[Value], blocks: Vec<Block>) {
        self.builder.push(Instruction::new(op, operands.to_vec(), Vec::new(), self.span).with_blocks(blocks));
    }

    fn block(&mut self, yielded: &[Value], fill: impl FnOnce(&mut Self)) -> Block {
        self.builder.open(Block::default());
        fill(self);
        self.statement(Op::Control(Control::Yield), yielded, Vec::new());
        self.builder.close()
    }
}

/// `build` makes a correct program unless it is told to make the mistake.
#[track_caller]
fn refuses(complaint: &str, stage: Stage, build: impl Fn(&mut Draft, bool)) {
    let [correct, broken] = [false, true].map(|mistake| {
        let mut draft = Draft { builder: Builder::default(), span: Span::new(Sources::default().add("", ""), 0..0) };
        build(&mut draft, mistake);
        verify(&draft.builder.finish(draft.span), stage)
    });
    assert_eq!(correct, Ok(()));
    assert!(broken.as_ref().is_err_and(|found| found[0].rule.contains(complaint)), "{broken:?}");
}

#[test]
fn shapes_must_match() {
    refuses("cannot give", Stage::Elaborated, |draft, mistake| {
        let operands = [draft.iota(4), draft.iota(if mistake { 5 } else { 4 })];
        draft.vector(Elementwise::Binary(BinaryOp::Add), &operands, 4, Placement::CPU);
    });
}

#[test]
fn a_window_stays_inside_its_source() {
    refuses("cannot give", Stage::Elaborated, |draft, mistake| {
        let (source, start) = (draft.iota(8), Size::from(if mistake { 2 } else { 1 }));
        draft.vector(View(Window(vec![Coordinate::slice(0, start, 2.into())])), &[source], 4, Placement::CPU);
    });
}

#[test]
fn a_size_does_not_escape_its_block() {
    refuses("not in scope", Stage::Elaborated, |draft, mistake| {
        let (condition, outer) = (draft.constant(Constant::Bool(true)), draft.constant(Constant::Int(3)));
        let mut inner = outer;
        let branches =
            vec![draft.block(&[], |draft| inner = draft.constant(Constant::Int(3))), draft.block(&[], |_| ())];
        draft.statement(Op::Control(Control::If), &[condition], branches);
        draft.iota(if mistake { inner } else { outer });
    });
}

#[test]
fn operands_are_local_once_copies_are_in() {
    refuses("not where the operation runs", Stage::Local, |draft, mistake| {
        let on_host = draft.iota(4);
        let operand = if mistake { on_host } else { draft.vector(Op::Transfer(Transfer::Copy), &[on_host], 4, GPU) };
        draft.vector(Elementwise::Cast, &[operand], 4, GPU);
    });
}

#[test]
fn what_both_branches_free_is_gone_afterwards() {
    refuses("moved or freed", Stage::Scheduled, |draft, mistake| {
        let (condition, tensor) = (draft.constant(Constant::Bool(true)), draft.allocate());
        let branches = [(); 2]
            .map(|()| draft.block(&[], |draft| draft.statement(Op::Schedule(Schedule::Free), &[tensor], Vec::new())));
        draft.statement(Op::Control(Control::If), &[condition], branches.into());
        if mistake {
            draft.vector(Op::Schedule(Schedule::Alias), &[tensor], 4, Placement::CPU);
        }
    });
}

#[test]
fn a_loop_frees_only_its_own_values() {
    refuses("more than once", Stage::Scheduled, |draft, mistake| {
        let (condition, outer) = (draft.constant(Constant::Bool(true)), draft.allocate());
        let body = draft.block(&[condition], |draft| {
            let inner = draft.allocate();
            draft.statement(Op::Schedule(Schedule::Free), &[if mistake { outer } else { inner }], Vec::new());
        });
        draft.statement(Op::Control(Control::While), &[condition], vec![body]);
    });
}
