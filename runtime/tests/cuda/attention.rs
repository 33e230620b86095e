//! Attention and its gradients against the reference, at sizes that reach each strategy.

use tl_kernels::AttentionOutput::{self, QueryGradient};
use tl_kernels::DType::{BF16, Bool, F16, F32, F64};
use tl_kernels::cuda::Launch;
use tl_kernels::samples::Sample;
use tl_kernels::samples::attention::{Heads, OUTPUTS};

use crate::support::{assert_all_match, assert_strategies, launches_of, simulated};

/// The last value is NaN, which only the last query sees.
fn poisoned_last_value(queries: i64) -> Sample {
    let mut sample = Heads::causal(1, queries, 40, 4).sample().sized_at_run_time();
    sample.inputs[2].last_chunk_mut::<4>().unwrap().copy_from_slice(&f32::NAN.to_le_bytes());
    sample
}

#[test]
fn each_way_of_attending() {
    let samples = |queries| {
        let at_run_time = |heads: Heads| heads.sample().sized_at_run_time();
        let wide = Heads { features: 131, ..Heads::causal(1, queries, 6, 2) };
        vec![
            wide.sample(),
            Heads { dtype: F64, mask: Some(Bool), ..wide }.sample(),
            at_run_time(wide),
            at_run_time(Heads { features: 1, ..Heads::causal(2, queries, 70, 67) }),
            at_run_time(Heads { features: 2, ..Heads::causal(1, queries, 3, 0) }),
            at_run_time(Heads::causal(1, queries, 0, 3)),
            poisoned_last_value(queries),
        ]
    };
    simulated(&[], || assert_strategies(vec![("attention_by_query", samples(3)), ("attention_by_tiles", samples(37))]));
}

#[test]
fn one_query_spreads_its_keys_over_blocks() {
    let long = Heads::causal(2, 1, 700, 40);
    let samples = [
        long.sample().sized_at_run_time(),
        // The same kernel again, whose counters must be back at 0.
        Heads { keys: 130, diagonal: Some(129), ..long }.sample().sized_at_run_time(),
        Heads { diagonal: Some(70), ..long }.sample().sized_at_run_time(),
        Heads { diagonal: Some(-1), ..long }.sample().sized_at_run_time(),
        Heads { dtype: F64, mask: Some(Bool), queries: 2, features: 70, ..long }.sample(),
    ];
    for Sample { kernel, numbers, name, .. } in &samples {
        assert!(matches!(launches_of(kernel, numbers).unwrap()[..], [Launch { grid: [_, (2..)], .. }]), "{name}");
    }
    simulated(&[], || assert_all_match(&samples));
}

#[test]
fn every_output_on_tensor_cores() {
    let samples = OUTPUTS.into_iter().flat_map(|output| {
        let heads = Heads { output, dtype: F16, ..Heads::causal(2, 70, 133, 8) };
        [
            heads,
            Heads {
                dtype: BF16,
                mask: Some(Bool),
                dropout: Some(0.25),
                diagonal: None,
                queries: 131,
                keys: 67,
                ..heads
            },
            // No operand is made of packs, and the first queries see no key.
            Heads { depth: 19, features: 3, mask: Some(F32), diagonal: Some(-20), transposed: true, heads: 1, ..heads },
            Heads {
                depth: 128,
                features: 96,
                heads: 1,
                queries: 34,
                keys: 35,
                dropout: Some(0.5),
                diagonal: Some(1),
                ..heads
            },
        ]
    });
    let samples = Vec::from_iter(samples.map(Heads::sample));
    for Sample { kernel, numbers, name, .. } in &samples {
        assert!(launches_of(kernel, numbers).unwrap()[0].entry.starts_with("attention_on_tensor_cores"), "{name}");
    }
    simulated(&[], || assert_all_match(&samples));
}

#[test]
fn tensor_cores_take_wide_values_and_keep_hidden_keys_out() {
    let heads = Heads { dtype: BF16, ..Heads::causal(2, 70, 70, 8) };
    let wide = Heads { depth: 200, features: 136, heads: 1, queries: 9, keys: 40, ..heads };
    let masked = Heads { mask: Some(Bool), diagonal: None, ..heads };
    let poisoned = [AttentionOutput::Result, QueryGradient].into_iter().flat_map(|output| {
        [
            Heads { output, ..heads }.poisoned(&[69], &[40], f64::NAN),
            Heads { output, ..masked }.poisoned(&[], &[3, 66], f64::NAN),
        ]
    });
    let samples = [wide.sample(), heads.poisoned(&[], &[65], f64::INFINITY), Heads { keys: 0, ..heads }.sample()];
    simulated(&[], || {
        assert_strategies(vec![("attention_on_tensor_cores_in_packs", samples.into_iter().chain(poisoned).collect())])
    });
}

#[test]
fn older_gpus_attend_to_halves_without_them() {
    let samples = OUTPUTS
        .map(|output| Heads { output, dtype: BF16, dropout: Some(0.1), ..Heads::causal(1, 40, 45, 16) }.sample());
    simulated(&[("CUDA_SIM_ARCH", "sm_75")], || assert_all_match(&samples));
}
