//! The geometry that convolution and pooling share.

/// A setting for each of `N` spatial axes: an array, or one number for all of them.
pub trait PerAxis<const N: usize>: sealed::PerAxis<N> {}

impl<const N: usize> PerAxis<N> for usize {}
impl<const N: usize> PerAxis<N> for [usize; N] {}

pub(super) mod sealed {
    pub trait PerAxis<const N: usize> {
        fn per_axis(self) -> [usize; N];
    }

    impl<const N: usize> PerAxis<N> for usize {
        fn per_axis(self) -> [usize; N] {
            [self; N]
        }
    }

    impl<const N: usize> PerAxis<N> for [usize; N] {
        fn per_axis(self) -> [usize; N] {
            self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window<const N: usize> {
    pub size: [usize; N],
    pub stride: [usize; N],
    pub dilation: [usize; N],
    pub padding: [usize; N],
}

/// The setters of a type with a `window` field.
macro_rules! window_setters {
    () => {
        /// Sets the distance between neighbouring windows.
        #[must_use]
        pub fn stride(mut self, stride: impl PerAxis<N>) -> Self {
            self.window.stride = stride.per_axis();
            self
        }

        /// Sets the distance between the cells of a window.
        #[must_use]
        pub fn dilation(mut self, dilation: impl PerAxis<N>) -> Self {
            self.window.dilation = dilation.per_axis();
            self
        }

        /// Sets how far windows reach past each end of an axis.
        #[must_use]
        pub fn padding(mut self, padding: impl PerAxis<N>) -> Self {
            self.window.padding = padding.per_axis();
            self
        }
    };
}

pub(super) use window_setters;
