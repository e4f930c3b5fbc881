//! Choosing code by the type of a value, which a macro cannot see.
//!
//! A probe has several methods of one name, at rising ranks, and dereferences to the next rank. So Rust takes the first
//! whose bounds may hold. For a type that is not inferred yet that is the one of rank 0, whose bounds then have to hold:
//! they must ask no more than the user's own code does.

use std::marker::PhantomData;
use std::ops::Deref;

/// The types of one or two values. `Marker` is left for a method to infer.
pub struct Probe<const RANK: usize, A: ?Sized, B: ?Sized = (), Marker = ()>(Types<A, B, Marker>);

type Types<A, B, Marker> = PhantomData<fn(&A, &B) -> Marker>;

/// A probe of a type that is inferred from elsewhere.
impl<A: ?Sized> Default for Probe<0, A> {
    fn default() -> Self {
        Probe(PhantomData)
    }
}

/// A probe of one value.
#[inline(always)]
pub fn probe<A: ?Sized>(_: &A) -> Probe<0, A> {
    Probe(PhantomData)
}

/// A probe of the two sides of an operator.
#[inline(always)]
pub fn sides<A: ?Sized, B: ?Sized, Marker>(_: &A, _: &B) -> Probe<0, A, B, Marker> {
    Probe(PhantomData)
}

macro_rules! ranks {
    ($($rank:literal)*) => {$(
        impl<A: ?Sized, B: ?Sized, Marker> Deref for Probe<$rank, A, B, Marker> {
            type Target = Probe<{ $rank + 1 }, A, B, Marker>;

            #[inline(always)]
            fn deref(&self) -> &Self::Target {
                &Probe(PhantomData)
            }
        }
    )*};
}

ranks!(0 1 2 3);
