//! The cuBLAS double.
//!
//! It cannot show how cuBLAS rounds, or how fast it is. So it refuses each setting that would let cuBLAS lose precision,
//! or keep halves off the tensor cores.

use super::{In, Out};
use crate::driver::gemm::{Gemm, Matrices, number};
use crate::driver::handles::Handle;
use crate::driver::work::{Summary, Work};
use crate::driver::{Blas, Driver};
use crate::error::{Error, Result, require, violation};
use crate::memory::{Home, Span, Use};
use crate::ptx::{Class, Type};
use crate::settings::Settings;

const STATUS_INVALID_VALUE: i32 = 7;
const ALLOC_FAILED: Error = Error::Status(3);
const R_32F: u32 = 0;
const R_64F: u32 = 1;
const R_16F: u32 = 2;
const R_16BF: u32 = 14;
const COMPUTE_32F: u32 = 68;
const COMPUTE_64F: u32 = 70;
const DEFAULT_ALGORITHM: i32 = -1;
const DISALLOW_REDUCED_PRECISION_REDUCTION: u32 = 16;

/// An operand as the caller gives it: the operation, address, data type, leading dimension and stride.
struct Operand(u32, u64, u32, i32, i64);

/// It needs no handle and no driver, so it is not counted as a call.
#[unsafe(no_mangle)]
extern "C" fn cublasGetProperty(property: u32, value: Out<u32>) -> i32 {
    let [major, minor] = Settings::from_environment().map_or([0, 0], |settings| settings.cublas_version);
    let part = [major, minor, 0].get(property as usize).copied();
    if part.is_some_and(|part| value.set(part).is_ok()) { 0 } else { STATUS_INVALID_VALUE }
}

exports! {
    fn cublasCreate_v2(driver, blas: Out<Handle>) {
        let gpu = driver.current()?;
        let mebibytes = if driver.settings.architecture >= 90 { 32 } else { 4 };
        let workspace = driver.allocate(mebibytes << 20).or(Err(ALLOC_FAILED))?;
        blas.set(driver.blas.insert(Blas { gpu, stream: 0, may_round_parts: true, workspace }))
    }

    fn cublasDestroy_v2(driver, blas: Handle) {
        let workspace = driver.current_blas(blas)?.workspace;
        driver.free(workspace)?;
        driver.blas.remove(blas)
    }

    fn cublasSetStream_v2(driver, blas: Handle, stream: Handle) {
        driver.stream(stream)?;
        driver.current_blas(blas)?.stream = stream;
        Ok(())
    }

    fn cublasSetMathMode(driver, blas: Handle, mode: u32) {
        require!(mode & !DISALLOW_REDUCED_PRECISION_REDUCTION == 0, "wrong precision: the math mode {mode} is not the default");
        driver.current_blas(blas)?.may_round_parts = mode == 0;
        Ok(())
    }

    fn cublasGemmStridedBatchedEx(
        driver, blas: Handle, op_a: u32, op_b: u32, m: i32, n: i32, k: i32, alpha: In<u8>,
        a: u64, type_a: u32, lda: i32, stride_a: i64, b: u64, type_b: u32, ldb: i32, stride_b: i64, beta: In<u8>,
        c: u64, type_c: u32, ldc: i32, stride_c: i64, batch: i32, compute: u32, algorithm: i32
    ) {
        require!(algorithm == DEFAULT_ALGORITHM, "wrong precision: the algorithm {algorithm} is not the default");
        let (a, b) = (Operand(op_a, a, type_a, lda, stride_a), Operand(op_b, b, type_b, ldb, stride_b));
        driver.gemm(blas, [m, n, k, batch], [a, b, Operand(0, c, type_c, ldc, stride_c)], [alpha, beta], compute)
    }
}

fn element(data: u32) -> Type {
    match data {
        R_32F => Type::F32,
        R_64F => Type::F64,
        R_16F => Type { class: Class::Float, bits: 16 },
        _ => Type { class: Class::Brain, bits: 16 },
    }
}

/// The type of alpha and beta, if cuBLAS offers this combination of types and sums it in full precision.
fn scale_type(compute: u32, data: [u32; 3]) -> Result<Type> {
    let scale = match (compute, data) {
        (COMPUTE_32F, [R_16F, R_16F, R_16F | R_32F] | [R_16BF, R_16BF, R_16BF | R_32F] | [R_32F, R_32F, R_32F]) => {
            R_32F
        }
        (COMPUTE_64F, [R_64F, R_64F, R_64F]) => R_64F,
        _ => return Err(violation!("wrong precision: compute type {compute} with the data types {data:?}")),
    };
    Ok(element(scale))
}

impl Driver {
    fn current_blas(&mut self, blas: Handle) -> Result<&mut Blas> {
        let gpu = self.blas.get(blas)?.gpu;
        self.require_current(gpu, "cuBLAS handle")?;
        self.blas.get(blas)
    }

    fn gemm(
        &mut self,
        blas: Handle,
        sizes: [i32; 4],
        [a, b, c]: [Operand; 3],
        scales: [In<u8>; 2],
        compute: u32,
    ) -> Result {
        let &mut Blas { stream, may_round_parts, .. } = self.current_blas(blas)?;
        let stream = self.stream(stream)?;
        self.require_current(self.schedule.streams[stream].gpu, "stream")?;
        require!(sizes.iter().all(|&size| size >= 0), "invalid value: m, n, k and the batch are {sizes:?}");
        let [m, n, k, batch] = sizes.map(|size| size as usize);
        let scale = scale_type(compute, [a.2, b.2, c.2])?;
        require!(
            !may_round_parts || element(c.2) == scale,
            "wrong precision: without the flag DISALLOW_REDUCED_PRECISION_REDUCTION, partial sums are rounded to halves"
        );
        let [alpha, beta] = scales.map(|value| value.slice(scale.size()).map(|bytes| number(scale, bytes)));
        if m * n * batch == 0 {
            return Ok(());
        }
        let c = self.matrices("C", c, [m, n, batch], None)?;
        let (a, b) = (self.matrices("A", a, [m, k, batch], Some(&c))?, self.matrices("B", b, [k, n, batch], Some(&c))?);
        let written: usize = c.used(batch, Use::Write).ranges.iter().map(|range| range.len()).sum();
        require!(written == m * n * batch * c.element.size(), "invalid value: the matrices of C overlap each other");
        self.counts.gemms += 1;
        self.counts.cublas_multiply_adds += (m * n * k * batch) as u64;
        let gemm = Gemm { a, b, c, alpha: alpha?, beta: beta?, batch };
        self.enqueue(stream, Summary::Gemm([m, n, k, batch]), Work::Gemm(Box::new(gemm)))
    }

    /// Checks an operand. An input must stay clear of the `output`.
    fn matrices(
        &mut self,
        name: &str,
        operand: Operand,
        [m, n, batch]: [usize; 3],
        output: Option<&Matrices>,
    ) -> Result<Matrices> {
        let Operand(operation, address, data, leading, stride) = operand;
        require!(operation <= 2 && stride >= 0, "invalid value: {name} has operation {operation} and stride {stride}");
        let (element, transposed) = (element(data), operation != 0);
        let (rows, columns) = if transposed { (n, m) } else { (m, n) };
        require!(
            leading >= rows.max(1) as i32,
            "invalid value: {name} has {rows} rows, but a leading dimension of {leading}"
        );
        require!(address.is_multiple_of(element.size() as u64), "misaligned address: {name} is at {address:#x}");
        let (leading, stride) = (leading as usize, stride as usize);
        if let Some(output) = output.filter(|_| rows * columns == 0) {
            let span = Span { range: 0..0, ..output.span };
            return Ok(Matrices { span, element, rows: 0, columns: 0, leading, stride, transposed });
        }
        let span =
            self.memory.span(address, ((batch - 1) * stride + (columns - 1) * leading + rows) * element.size())?;
        require!(
            self.memory.home(&span) == Home::Gpu(self.current()?),
            "wrong device: {name} is not on the current GPU"
        );
        let matrices = Matrices { span, element, rows, columns, leading, stride, transposed };
        let overlap =
            output.and_then(|output| output.used(batch, Use::Write).overlap(&matrices.used(batch, Use::Read)));
        require!(overlap.is_none(), "invalid value: C overlaps {name}");
        Ok(matrices)
    }
}
