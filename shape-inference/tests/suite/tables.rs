//! The shapes that inference must find, each in several orders of its operations.

use einfach_shape_inference::{ErrorKind, Kind, Spec};

use crate::graph::{Graph, Op, T, seeded, spec};

#[track_caller]
fn finds(g: &Graph, _results: &[T], expected: &[(T, &str)]) {
    let mut rng = seeded(0);
    for _ in 0..12 {
        let shapes = g.solve_in(&g.shuffled(&mut rng)).unwrap_or_else(|conflict| panic!("{conflict}"));
        let found: Vec<String> = expected.iter().map(|(tensor, _)| shapes[tensor.1].to_string()).collect();
        assert_eq!(found, expected.iter().map(|&(_, shape)| shape).collect::<Vec<_>>());
    }
}

#[track_caller]
fn fails(g: &Graph, _results: &[T], kind: ErrorKind, phrases: &[&str]) {
    let message = g.solve().unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
    let mut rng = seeded(0);
    for _ in 0..12 {
        assert_eq!(g.solve_in(&g.shuffled(&mut rng)).unwrap_err().error.kind(), kind);
    }
}

/// Each case gets an empty graph under the name given.
macro_rules! cases {
    ($g:ident; $($name:ident $body:block)*) => { $(#[test] fn $name() { let $g = &Graph::default(); $body })* };
}

const CONVOLUTION: &str = "...|y=+u:3,x=+v:3,i; u,v,i->o:16 => ...|y,x,o";

cases! { g;
    a_bias_sizes_its_layer {
        let [w] = g.params(["w"]);
        finds(g, &[(w.apply(g.known("32|64")) + g.known("128")).map()], &[(w, "64->128")]);
    }
    a_residual_sizes_its_projection {
        let [w] = g.params(["w"]);
        finds(g, &[g.known("8,16|48") + w.apply(g.known("8,16|4,12"))], &[(w, "4,12->48")]);
    }
    a_gain_takes_the_whole_output_row {
        let [gain] = g.params(["gain"]);
        finds(g, &[g.known("32|5,6") * gain], &[(gain, "5,6")]);
    }
    a_stretch_fits_a_spec {
        let ones = g.number().then(Op::Stretch);
        finds(g, &[spec("ij;j=>i", &[g.known("3,4"), ones])], &[(ones, "4")]);
    }
    a_scalar_is_closed {
        let sum = spec("ij;j=>i", &[g.known("3,4"), g.number() + g.number()]);
        fails(g, &[sum], ErrorKind::Rank, &["a scalar is closed", "`stretch"]);
    }
    a_shared_gain_broadcasts_into_both_uses {
        let [gain] = g.params(["g"]);
        finds(g, &[g.known("3,4") * gain, g.known("5,4") * gain], &[(gain, "1,4")]);
    }
    a_lone_layer_has_no_size {
        let [w] = g.params(["w"]);
        fails(g, &[w.apply(g.known("32|64")).map()], ErrorKind::Undetermined, &["nothing fixes the output row of `w`"]);
    }
    a_bias_of_one_cell_closes_its_layer {
        let [w1, w2] = g.params(["w1", "w2"]);
        let y = w2.apply((w1.apply(g.known("32|64")) + g.known("128")).map()) + g.known("1");
        finds(g, &[y], &[(w1, "64->128"), (w2, "128->1")]);
    }
    a_declared_result_sizes_weight_and_bias {
        let [w, b] = g.params(["w", "b"]);
        finds(g, &[(w.apply(g.known("32|64")) + b).declared("...|10")], &[(w, "64->10"), (b, "10")]);
    }
    pins_size_the_heads {
        let ([wq, bq, wk], x) = (g.params(["wq", "bq", "wk"]), g.known("8,16|48"));
        let scores = spec("...,s|h:4,d:12; ...,t|h,d => ...,s|t->h", &[wq.apply(x) + bq, wk.apply(x)]);
        finds(g, &[scores], &[(wq, "48->4,12"), (bq, "4,12"), (wk, "48->4,12")]);
    }
    a_later_use_widens_no_residual {
        let ([w1, b1, w2, b2], x) = (g.params(["w1", "b1", "w2", "b2"]), g.known("32|48"));
        let h = x + (w1.apply(x) + b1);
        let y = h + (w2.apply(h) + b2) + g.known("32|5,48");
        finds(g, &[y], &[(w1, "48->48"), (w2, "48->48"), (b2, "48")]);
    }
    a_declared_result_sizes_a_weight_through_any_number_of_steps {
        let ([w], angles) = (g.params(["w"]), g.known("5|4"));
        let turn = |q: T<'_>| (q * angles + (q * angles).map()).1;
        let q = (0..4).fold(w.apply(g.known("2,5|8")), |q, _| g.add(Op::Pointwise, &[turn(q)]));
        finds(g, &[q.declared("b,s|3,4")], &[(w, "8->3,4")]);
    }
    a_declared_size_passes_through_operands_of_one_cell {
        let [w] = g.params(["w"]);
        let q = w.apply(g.known("5|8"));
        let turned = q * g.known("5|1") + spec("...|d => ...|d", &[q]) * g.known("1") + q.map();
        finds(g, &[turned.declared("s|6")], &[(w, "8->6")]);
    }
    every_term_that_could_give_a_result_its_shape_does {
        let ([u, v, w], x, angles) = (g.params(["u", "v", "w"]), g.known("5|8"), g.known("4"));
        let sum = u.apply(x) * angles + v.apply(x) * angles + w.apply(x) * angles;
        finds(g, &[sum.declared("s|3,4")], &[(u, "8->3,4"), (v, "8->3,4"), (w, "8->3,4")]);
    }
    a_gate_closes_beside_a_result_that_is_owed_its_shape {
        let ([gate, v, w], x) = (g.params(["gate", "v", "w"]), g.known("5|8"));
        let (q, gated) = (w.apply(x), (gate.apply(x) + g.known("1")) * v.apply(x));
        let results = [gated.declared("s|6"), (q * g.known("1") + q * g.known("1")).declared("s|6")];
        finds(g, &results, &[(gate, "8->1"), (v, "8->6"), (w, "8->6")]);
    }
    a_result_that_no_operand_can_fill_is_an_error {
        let [w] = g.params(["w"]);
        let q = w.apply(g.known("5|8"));
        let sum = (q * g.known("4")).declared("s|_") + (q * g.known("4")).declared("s|_");
        fails(g, &[sum.declared("s|3,4")], ErrorKind::Rank, &["2 output axes"]);
    }
    a_gate_stays_one_cell {
        let ([w], x) = (g.params(["w"]), g.known("32|64"));
        finds(g, &[x * (w.apply(x) + g.known("1")).map()], &[(w, "64->1")]);
    }
    a_kept_axis_closes_nothing {
        let [w] = g.params(["w"]);
        let h = w.apply(g.known("32|64"));
        let centred = h + spec("...|d => ...|0", &[h]);
        fails(g, &[centred], ErrorKind::Undetermined, &["nothing fixes the output row of `w`"]);
    }
    widening_passes_through_a_norm {
        let [w, gain] = g.params(["w", "gain"]);
        let h = w.apply(g.known("32|64"));
        let y = g.known("32|5,6") + (h + spec("...|... => ...|0", &[h])) * gain;
        finds(g, &[y], &[(w, "64->5,6"), (gain, "5,6")]);
    }
    an_undeclared_parameter_has_no_batch_axes {
        let [pos] = g.params(["pos"]);
        finds(g, &[g.known("8,16|48") + pos], &[(pos, "48")]);
    }
    a_declared_parameter_has_batch_axes {
        let [pos] = g.params(["pos"]);
        finds(g, &[g.known("8,16|48") + pos.declared("t|d")], &[(pos, "16|48")]);
    }
    an_undeclared_bias_covers_every_pixel {
        let [k, b] = g.params(["k", "b"]);
        finds(g, &[spec(CONVOLUTION, &[g.known("8|28,28,3"), k]) + b], &[(k, "3,3,3->16"), (b, "28,28,16")]);
    }
    a_declared_bias_covers_the_channels {
        let [k, b] = g.params(["k", "b"]);
        finds(g, &[spec(CONVOLUTION, &[g.known("8|28,28,3"), k]) + b.declared("c")], &[(k, "3,3,3->16"), (b, "16")]);
    }
    a_bias_sizes_a_row_variable {
        let [k] = g.params(["k"]);
        let y = spec("...|y=+u:3,..i..; u,..i..->..o.. => ...|y,..o..", &[g.known("8|28,3"), k]);
        finds(g, &[y + g.known("16")], &[(k, "3,3->16")]);
    }
    a_layer_takes_a_pooled_image {
        let [w] = g.params(["w"]);
        let pooled = spec("...|2*y+u:2,2*x+v:2,c => ...|y,x,c", &[g.known("8|28,28,16")]);
        finds(g, &[w.apply(pooled) + g.known("10")], &[(w, "14,14,16->10")]);
    }
    a_cell_state_sizes_its_gates {
        let ([wf, uf, bf, wc], x) = (g.params(["wf", "uf", "bf", "wc"]), g.known("32|10"));
        let c = (wf.apply(x) + uf.apply(g.known("32|20")) + bf).map() * g.known("32|20") + wc.apply(x).map();
        finds(g, &[c], &[(wf, "10->20"), (uf, "20->20"), (bf, "20"), (wc, "10->20")]);
    }
    a_widened_label_sizes_its_group {
        let [w] = g.params(["w"]);
        let gates = spec("...|(q:4,n) => ...|q,n", &[w.apply(g.known("32|10"))]);
        finds(g, &[g.known("32|20") * spec("...|2,n => ...|n", &[gates])], &[(w, "10->80")]);
    }
    a_tied_embedding_is_sized_by_its_positions {
        let [e, pos] = g.params(["e", "pos"]);
        let y = e.apply(spec("...|v; d->v => ...|d", &[g.known("8,16|100"), e]) + pos.declared("t|48"));
        finds(g, &[y], &[(e, "48->100"), (pos, "16|48")]);
    }
    a_shared_weight_has_one_input_row {
        let [w] = g.params(["w"]);
        let y = w.apply(w.apply(g.known("32|48")) + g.known("64"));
        fails(g, &[y], ErrorKind::Size, &["the input row of `w` is both 48 and 64"]);
    }
    both_uses_count {
        let [gain, b] = g.params(["g", "b"]);
        let uses = [g.known("3,4") * gain, spec("... => ...", &[g.known("4") + b]) * gain];
        finds(g, &uses, &[(gain, "4"), (b, "4")]);
    }
    uses_that_disagree_are_an_error {
        let [gain] = g.params(["g"]);
        let uses = [g.known("32|48") * gain, g.known("32|64") * gain];
        fails(g, &uses, ErrorKind::Disagreement, &["the uses of `g` disagree, and leave it one cell"]);
    }
    parameters_widen_at_once {
        let [a, b] = g.params(["a", "b"]);
        let uses = [g.known("3") + a, g.known("5") + b, a + b];
        fails(g, &uses, ErrorKind::Size, &["sizes 3 and 5 do not broadcast"]);
    }
    a_dropout_mask_covers_the_batch {
        let random = g.open();
        finds(g, &[g.known("32|64") * (random + g.number())], &[(random, "32|64")]);
    }
    a_product_closes_its_random_factor {
        let random = g.open();
        finds(g, &[g.known("32,64") + g.known("64") * random], &[(random, "64")]);
    }
    a_stretch_keeps_a_product_open {
        let random = g.open();
        finds(g, &[g.known("32,64") + g.known("64").then(Op::Stretch) * random], &[(random, "32,64")]);
    }
    offsets_take_every_row {
        let offsets = g.open();
        finds(g, &[g.known("2|3,4") + g.number() * offsets], &[(offsets, "2|3,4")]);
    }
    a_declared_result_sizes_a_window {
        let window = g.number().then(Op::Stretch);
        finds(g, &[spec("2*o+k; k => o", &[g.known("9"), window]).declared("4")], &[(window, "3")]);
    }
    a_stretch_defaults_to_its_operand {
        let v = g.known("5,1").then(Op::Stretch);
        finds(g, &[spec("ij=>", &[v])], &[(v, "5,1")]);
    }
    a_use_sizes_a_repeated_label {
        let repeated = spec("i=>ik", &[g.known("3")]);
        finds(g, &[repeated + g.known("3,4")], &[(repeated, "3,4")]);
    }
    spare_cells_leave_an_operand_open {
        let [p] = g.params(["p"]);
        let y = spec("2*o~+k:3 => o", &[p]) + g.known("4");
        fails(g, &[y], ErrorKind::Undetermined, &["nothing fixes the size of `p`, which may be 9 or 10"]);
    }
    a_rotation_fixes_no_size {
        let [x] = g.params(["x"]);
        let y = x + spec("a,b,..r.. => ..r..,b,a", &[x]);
        fails(g, &[y], ErrorKind::Undetermined, &["nothing fixes the sizes of `x`"]);
    }
    a_row_is_not_longer_than_itself {
        let [x] = g.params(["x"]);
        let y = spec("...; ... =>", &[x, x + spec("... => ...,k:2", &[x])]);
        fails(g, &[y], ErrorKind::Rank, &["the output row of `x` would be longer than itself"]);
    }
    a_result_has_at_most_64_axes {
        let y = spec("... => ..., a:1, b:1", &[g.known(&"1,".repeat(63))]);
        fails(g, &[y], ErrorKind::Limit, &["at most 64 axes"]);
    }
    a_hole_that_is_zero_closes_nothing {
        let h = g.params(["w"])[0].apply(g.known("32|64"));
        let kept: Spec = "...|d => ...|{zero}".parse().unwrap();
        let centred = h + h.then(Op::Spec(kept.fill(&[0]).unwrap()));
        fails(g, &[centred], ErrorKind::Undetermined, &["nothing fixes the output row of `w`"]);
    }
    loaded_weights_are_split_layer_by_layer {
        let (w1, b1, w2) = (g.wrap(&[128, 64]), g.wrap(&[128]), g.wrap(&[10, 128]));
        let y = w2.apply((w1.apply(g.known("32|64")) + b1).map());
        finds(g, &[y], &[(w1, "64->128"), (b1, "128"), (w2, "128->10")]);
    }
    a_low_rank_update_waits_to_be_split {
        let (w, a, b) = (g.wrap(&[10, 64]), g.wrap(&[4, 64]), g.wrap(&[10, 4]));
        finds(g, &[(w + b.apply(a)).apply(g.known("32|64"))], &[(w, "64->10"), (a, "64->4"), (b, "4->10")]);
    }
    a_known_map_splits_its_argument {
        let x = g.wrap(&[32, 64]);
        finds(g, &[g.known("64->10").apply(x)], &[(x, "32|64")]);
    }
    an_unsplit_argument_is_an_error {
        let [w] = g.params(["w"]);
        fails(g, &[w.apply(g.wrap(&[32, 64])) + g.known("10")], ErrorKind::Unsplit, &["nothing splits", "`rebatch"]);
    }
    an_unsplit_partner_is_an_error {
        fails(g, &[g.known("32|10") + g.wrap(&[32, 10])], ErrorKind::Unsplit, &["nothing splits", "`rebatch"]);
    }
    scaling_does_not_hide_an_unsplit_argument {
        let y = g.wrap(&[10, 64]).apply(g.wrap(&[32, 64]) * g.number());
        fails(g, &[y], ErrorKind::Unsplit, &["[32,64]"]);
    }
    a_use_of_one_cell_disagrees_too {
        let [gain] = g.params(["g"]);
        fails(g, &[g.known("48") * gain, g.known("1") * gain], ErrorKind::Disagreement, &["`g`"]);
    }
    a_parameter_declared_one_cell_is_shared {
        let gain = g.params(["g"])[0].declared("1");
        finds(g, &[g.known("48") * gain, g.known("64") * gain], &[(gain, "1")]);
    }
    a_reshape_is_flat_unless_asked {
        let x = g.known("2|3,4");
        let [flat, split, widened] = [(); 3].map(|()| x.then(Op::Reshape));
        let uses = [split.declared("_|6"), widened * g.known("8|3")];
        finds(g, &uses, &[(flat, "24"), (split, "4|6"), (widened, "8|3")]);
    }
    a_reshape_keeps_its_cells {
        let y = g.known("2,3").then(Op::Reshape).declared("4,_");
        fails(g, &[y], ErrorKind::Size, &["`reshape` keeps the number of cells"]);
    }
    a_stack_sizes_its_other_operands {
        let [p] = g.params(["p"]);
        let stacked = g.add(Op::Stack(Kind::Batch), &[p.1, g.known("3->4").1]);
        finds(g, &[], &[(p, "3->4"), (stacked, "2|3->4")]);
    }
    a_use_gives_a_free_row_its_axes {
        let (alone, used) = (spec("i => i...", &[g.known("3")]), spec("i => ...i", &[g.known("3")]));
        finds(g, &[used + g.known("5,2,3")], &[(alone, "3"), (used, "5,2,3")]);
    }
    a_computed_shape_is_waited_for {
        let [w, b, gain] = g.params(["w", "b", "gain"]);
        let y = (w.apply(g.known("8|5")) + b).declared("...|2,3").then(Op::Reverse) * gain + g.known("1");
        finds(g, &[], &[(w, "5->2,3"), (gain, "3,2"), (y, "8|3,2")]);
    }
    a_scaled_loaded_weight_takes_a_parameter {
        let ([p], w) = (g.params(["p"]), g.wrap(&[10, 64]));
        finds(g, &[(w * g.number()).apply(p)], &[(w, "64->10"), (p, "64")]);
    }
}

#[test]
fn a_conflict_names_both_uses() {
    let g = &Graph::default();
    let ([w, gain], x, y) = (g.params(["w", "g"]), g.known("32|48"), g.known("32|64"));
    let (first, second) = (x * gain, y * gain);
    let applied = w.apply(x).declared("...|5");
    let conflict = g.solve().unwrap_err();
    assert_eq!((conflict.origin, conflict.others), (second.1, vec![first.1, gain.1]));

    let again = w.apply(y);
    let conflict = g.solve().unwrap_err();
    assert_eq!((conflict.origin, conflict.others), (again.1, vec![applied.1 - 1, y.1]));
    assert_eq!(conflict.error.sizes(), Some([64, 48]));
}

#[test]
fn a_long_sum_is_given_its_shape_term_by_term() {
    let g = &Graph::default();
    let [w] = g.params(["w"]);
    let q = w.apply(g.known("5|8"));
    let sum = (0..3000).fold(q * g.known("1"), |sum, _| sum + q * g.known("1"));
    sum.declared("s|3,4");
    assert_eq!(g.solve().unwrap()[w.1], "8->3,4");
}

#[test]
fn a_deep_model_needs_no_deep_stack() {
    let g = &Graph::default();
    let (mut h, mut last) = (g.known("8|16"), g.number());
    for _ in 0..3000 {
        let [w, b] = g.params(["w", "b"]);
        (h, last) = (h + (w.apply(h) + b).map(), w);
    }
    assert_eq!(g.solve().unwrap()[last.1], "16->16");
}
