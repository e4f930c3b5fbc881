//! Product spaces. The expected index maps are worked out by hand from the definition of each form of axis.

use einfach_shape_inference::{Shape, ShapeRules, Space, Spec};

fn shapes(texts: &[&str]) -> Vec<Shape> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[track_caller]
fn check(text: &str, operands: &[&str], result: &str, space: &str) {
    let (spec, operands): (Spec, _) = (text.parse().unwrap(), shapes(operands));
    let resolved = spec.resolve(&operands.iter().collect::<Vec<_>>()).unwrap();
    assert_eq!(resolved.shape().to_string(), result);
    assert_eq!(resolved.space().unwrap().to_string(), space);
}

#[test]
fn every_form_of_axis_has_its_index() {
    check("ij;jk=>ik", &["2,3", "3,4"], "2,4", "i0<2 i1<3 i2<4: [i0, i1]; [i1, i2] => [i0, i2]");
    check("b|i->o => o|b->i", &["2|3->4"], "4|2->3", "i0<2 i1<3 i2<4: [i0, i2, i1] => [i2, i1, i0]");
    check("i_i2 => i0", &["3,5,3,4"], "3,1", "i0<3 i1<5: [i0, i1, i0, 2] => [i0, 0]");
    check("2*i+1 => 3*i", &["8"], "12", "i0<4: [2*i0+1] => [3*i0]");
    check("(h:4, d) => d, h", &["12"], "3,4", "i0<4 i1<3: [3*i0+i1] => [i1, i0]");
    check("a, ... => (..., a)", &["2,3,4"], "24", "i0<2 i1<3 i2<4: [i0, i1, i2] => [8*i1+2*i2+i0]");
    check("2*o+3*k; k => o", &["10", "2"], "4", "i0<4 i1<2: [2*i0+3*i1]; [i1] => [i0]");
    check("o=+k:4 => o", &["6"], "6", "i0<6 i1<4: [i0+i1-2] => [i0]");
    check("2*o~=+k:3 => o", &["7"], "4", "i0<4 i1<3: [2*i0+i1-1] => [i0]");
    check("4*o~+k:11-2 => o", &["224"], "55", "i0<55 i1<11: [4*i0+i1-2] => [i0]");
    check("o; k => 2*o+k-1", &["4", "4"], "8", "i0<4 i1<4: [i0]; [i1] => [2*i0+i1-1]");
    check("a:2^b^3 => 1^b", &["9"], "5", "i0<4: [i0+2] => [i0+1]");
    check("[v], d; s | => s | d", &["9,4", "5|"], "5|4", "i0<4 i1<5: [?, i0]; [i1] => [i1, i0]");
}

#[test]
fn concat_has_a_space_for_each_operand() {
    let (spec, x): (Spec, _) = ("a, c; b, c => a^b, c".parse().unwrap(), shapes(&["2,3", "4,3"]));
    let spaces = spec.resolve(&[&x[0], &x[1]]).unwrap().concat_spaces().unwrap();
    let printed: Vec<String> = spaces.iter().map(Space::to_string).collect();
    assert_eq!(printed, ["i0<2 i1<3: [i0, i1] => [i0, i1]", "i0<4 i1<3: [i0, i1] => [i0+2, i1]"]);
}

#[test]
fn operations_without_a_spec_broadcast_by_rows() {
    let x = shapes(&["5|3->4", "2,1|7->3", "1,4"]);
    let applied = x[0].apply(&x[1]).unwrap();
    assert_eq!(applied, "2,5|7->4");
    assert_eq!(
        Space::apply(&x[0], &x[1], &applied).to_string(),
        "i0<2 i1<5 i2<4 i3<7 i4<3: [i1, i2, i4]; [i0, 0, i4, i3] => [i0, i1, i2, i3]"
    );
    let sum = x[0].broadcast(&x[2]).unwrap();
    assert_eq!(sum, "5|3->1,4");
    assert_eq!(
        Space::pointwise(&[&x[0], &x[2]], &sum).to_string(),
        "i0<5 i1<1 i2<4 i3<3: [i0, i2, i3]; [i1, i2] => [i0, i1, i2, i3]"
    );
}

#[test]
fn one_side_names_its_axes_in_memory_order() {
    let (spec, x): (Spec, _) = ("..., s | t -> _, h".parse().unwrap(), shapes(&["2,3,4|5->6,7"]));
    assert_eq!(spec.resolve(&[&x[0]]).unwrap().named_axes(0), [2, 4, 5]);
}

#[test]
fn holes_are_filled_by_name() {
    let spec: Spec = "{s}*y+u:{ self.k }, {s}*x+v:{self.k} => y, x".parse().unwrap();
    assert_eq!(spec.holes().collect::<Vec<_>>(), ["s", "self.k"]);
    let filled = spec.fill(&[2, 3]).unwrap();
    assert_eq!(filled.to_string(), "2*y+u:3, 2*x+v:3 => y, x");
    assert_eq!(*filled.resolve(&[&Shape::output(&[5, 9])]).unwrap().shape(), "2,4");
}
