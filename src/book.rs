//! Compiles and runs the Rust blocks of the book as doctests.

macro_rules! chapters {
    ($($name:ident $file:literal)*) => {$(
        #[doc = include_str!(concat!("../book/src/", $file))]
        mod $name {}
    )*};
}

chapters! {
    readme "../../README.md"
    introduction "introduction.md"
    programs "programs.md"
    serving "serving.md"
    vulkan "vulkan.md"
    axis_kinds "axis-kinds.md"
    coming_from "coming-from.md"
    coming_from_jax "coming-from-jax.md"
    files "files.md"
    first_specs "first-specs.md"
    inferred_shapes "inferred-shapes.md"
    shape_errors "shape-errors.md"
    digits "digits.md"
    convolution "convolution.md"
    attention "attention.md"
    semirings "semirings.md"
    networks "networks.md"
    macros "macro.md"
    models "models.md"
    numerics "numerics.md"
    operations "operations.md"
    pretrained "pretrained.md"
    language_models "language-models.md"
}

#[cfg(feature = "linalg")]
chapters! {
    science "science.md"
}

#[cfg(feature = "mpi")]
chapters! {
    several_machines "several-machines.md"
}
