//! The sizes at which tiling and recomputing start to pay.

use crate::Target;

/// Sizes in bytes, but for the last.
#[derive(Clone, Copy)]
pub struct Budget {
    /// A smaller array is not worth tiling.
    pub least_array: usize,
    /// A smaller array is cheaper to keep than to compute again.
    pub recomputed_array: usize,
    /// Between products, an array of this size is worth tiling even if the tiles must run one after another.
    pub huge_array: usize,
    /// The largest array in a tile of nests alone.
    pub nest_tile: usize,
    /// The same with products, whose packing wants more rows.
    pub product_tile: usize,
    /// The fewest cells of a tile along an axis that a product reuses an operand over, or that is contiguous.
    pub least_length: usize,
}

impl Budget {
    pub fn of(target: Target) -> Budget {
        match target {
            Target::Cpu => Budget {
                least_array: 128 << 10,
                recomputed_array: 8 << 20,
                huge_array: 32 << 20,
                nest_tile: 32 << 10,
                product_tile: 128 << 10,
                least_length: 64,
            },
            // A GPU tiles only to save memory.
            Target::Gpu => Budget {
                least_array: 128 << 20,
                recomputed_array: 128 << 20,
                huge_array: 128 << 20,
                nest_tile: 32 << 20,
                product_tile: 32 << 20,
                least_length: 256,
            },
            #[cfg(test)]
            Target::Toy => Budget {
                least_array: 256,
                recomputed_array: 256,
                huge_array: 1024,
                nest_tile: 256,
                product_tile: 512,
                least_length: 2,
            },
        }
    }
}
