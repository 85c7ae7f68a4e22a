//! Tests of parameters, their initialization, and their updates.

use std::{collections::HashMap, slice};

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_nn::{Optimizer, ParamsAdamW};
use docrule_kernels::{
    AdamMoments, AdamWStep, Engine, Gradient, Init, Parameter, ParameterBuilder, ParameterError,
    ParameterUpdate, accumulate_gradients,
};

use crate::checks::{assert_close, build_linear, compute_dot, generate_tensor, to_values};

fn create_zero_moments(value: &Tensor) -> Result<AdamMoments> {
    Ok(AdamMoments {
        first: value.zeros_like()?,
        second: value.zeros_like()?,
    })
}

#[test]
fn quantized_weights_are_invalidated_by_every_change() -> Result<()> {
    let x = generate_tensor(&[3, 8], 0);
    let layer = build_linear(&[
        Parameter::new("weight", &generate_tensor(&[4, 8], 1))?,
        Parameter::new("bias", &generate_tensor(&[4], 2))?,
    ]);
    let check_quantized_outputs = || -> Result<()> {
        let expected = Engine::Reference.linear(&x, &layer)?;
        assert_close(&Engine::Int8.linear(&x, &layer)?, &expected, 3e-2, "int8");
        assert_close(&Engine::Int16.linear(&x, &layer)?, &expected, 1e-3, "int16");
        Ok(())
    };
    check_quantized_outputs()?;

    layer.weight.set_value(&generate_tensor(&[4, 8], 4))?;
    check_quantized_outputs()?;

    let update = ParameterUpdate {
        parameter: &layer.weight,
        moments: &create_zero_moments(&layer.weight.value())?,
        gradient: Gradient {
            row_indices: None,
            values: generate_tensor(&[4, 8], 3),
        },
        learning_rate: 0.5,
        weight_decay: 0.0,
    };
    let step = AdamWStep {
        step_number: 1,
        epsilon: 1e-6,
        max_gradient_norm: 1e9,
    };
    Engine::F32.apply_adamw(&[update], step)?;
    check_quantized_outputs()
}

#[test]
fn gradients_of_gathered_rows_are_summed_by_row() -> Result<()> {
    let table = Parameter::new("table", &generate_tensor(&[6, 2], 0))?;
    for indices in [[4, 1, 4], [1, 1, 5]] {
        let loss = table.gather_rows(&indices, true)?.sum_all()?;
        accumulate_gradients(&loss, slice::from_ref(&table))?;
    }
    let gradient = table.take_gradient()?.expect("the table has a gradient");
    let row_indices = gradient.row_indices.expect("the gradient is sparse");
    assert_eq!(row_indices.to_vec1::<u32>()?, [1, 4, 5]);
    assert_eq!(
        gradient.values.to_vec2::<f32>()?,
        [[3.0, 3.0], [2.0, 2.0], [1.0, 1.0]]
    );
    assert!(table.take_gradient()?.is_none());
    Ok(())
}

#[test]
fn adamw_matches_candle_and_updates_only_the_rows_of_the_gradient() -> Result<()> {
    let sparse_rows = Tensor::new(&[1u32, 3], &Device::Cpu)?;
    for engine in [Engine::Reference, Engine::F32] {
        compare_adamw_with_candle(engine, None)?;
        compare_adamw_with_candle(engine, Some(&sparse_rows))?;
    }
    Ok(())
}

/// Runs four steps with gradients that cover `row_indices`, which must exclude row 2, or all rows.
fn compare_adamw_with_candle(engine: Engine, row_indices: Option<&Tensor>) -> Result<()> {
    let initial_value = generate_tensor(&[5, 9], 0);
    let select_updated_rows = |value: &Tensor| match row_indices {
        Some(row_indices) => value.index_select(row_indices, 0),
        None => Ok(value.clone()),
    };
    let parameter = Parameter::new("weight", &initial_value)?;
    let moments = create_zero_moments(&initial_value)?;
    let expected = Var::from_tensor(&select_updated_rows(&initial_value)?)?;
    let config = ParamsAdamW {
        lr: 0.1,
        eps: 1e-3,
        weight_decay: 0.2,
        ..Default::default()
    };
    let mut oracle = candle_nn::AdamW::new(vec![expected.clone()], config)?;
    for step_number in 1..=4 {
        let grad = generate_tensor(expected.dims(), step_number as u64);
        // Clipping halves the gradient.
        oracle.backward_step(&((expected.as_tensor() * &grad)?.sum_all()? * 0.5)?)?;
        let step = AdamWStep {
            step_number,
            epsilon: 1e-3,
            max_gradient_norm: 0.5 * compute_dot(&grad, &grad).sqrt(),
        };
        // A gradient that is not finite must change nothing.
        for values in [(&grad / 0.0)?, grad] {
            let update = ParameterUpdate {
                parameter: &parameter,
                moments: &moments,
                gradient: Gradient {
                    row_indices: row_indices.cloned(),
                    values,
                },
                learning_rate: 0.1,
                weight_decay: 0.2,
            };
            engine.apply_adamw(&[update], step)?;
        }
    }
    assert_close(
        &select_updated_rows(&parameter.value())?,
        &expected,
        1e-5,
        "weights",
    );
    let is_row_unchanged =
        to_values(&parameter.value().get(2)?) == to_values(&initial_value.get(2)?);
    assert_eq!(is_row_unchanged, row_indices.is_some());
    Ok(())
}

#[test]
fn random_initialization_depends_only_on_the_seed() {
    let generate_weights = |seed| {
        let mut builder = ParameterBuilder::from_seed(seed, &Device::Cpu);
        let layer = builder.create_linear("layer", 16, 3).unwrap();
        assert_eq!(to_values(&layer.bias.value()), [0.0; 3]);
        to_values(&layer.weight.value())
    };
    let weights = generate_weights(1);
    assert_eq!(weights.len(), 48);
    assert!(weights.iter().all(|weight| weight.abs() <= 0.25));
    assert_eq!(weights, generate_weights(1));
    assert_ne!(weights, generate_weights(2));
}

#[test]
fn stored_tensors_are_converted_and_validated() -> Result<()> {
    let stored = Tensor::new(&[1f64, 2.0], &Device::Cpu)?;
    let tensors =
        ["trainable", "frozen", "mismatched"].map(|name| (name.to_owned(), stored.clone()));
    let mut builder = ParameterBuilder::from_tensors(HashMap::from(tensors), &Device::Cpu);
    let init = Init::Constant(7.0);
    let trainable = builder.create_parameter("trainable", &[2], init).unwrap();
    assert_eq!(trainable.value().dtype(), DType::F32);
    assert_eq!(to_values(&trainable.value()), [1.0, 2.0]);
    builder.create_frozen_parameter("frozen", &[2]).unwrap();

    let error = builder
        .create_parameter("mismatched", &[3], init)
        .unwrap_err();
    assert_eq!(error.to_string(), "mismatched has shape [2], expected [3]");
    let error = builder.create_parameter("absent", &[2], init).unwrap_err();
    assert!(matches!(error, ParameterError::Missing { name } if name == "absent"));

    let trainable_names = Vec::from_iter(builder.parameters.iter().map(Parameter::name));
    let frozen_names = Vec::from_iter(builder.frozen_parameters.iter().map(Parameter::name));
    assert_eq!(trainable_names, ["trainable"]);
    assert_eq!(frozen_names, ["frozen"]);
    Ok(())
}
