//! The encoding of kernel arguments.

use super::memory::{Address, Addressable, Buffer, DeviceTensor};

/// An argument of a kernel launch.
pub trait KernelArg {
    /// Returns the argument's bytes, padded with zeros, or `None` for a count that overflows the
    /// kernel's `u32`.
    fn encode(&self) -> Option<[u64; 4]>;
}

impl KernelArg for Address {
    fn encode(&self) -> Option<[u64; 4]> {
        Some([self.0, 0, 0, 0])
    }
}

impl KernelArg for usize {
    fn encode(&self) -> Option<[u64; 4]> {
        Address(u32::try_from(*self).ok()?.into()).encode()
    }
}

impl KernelArg for f32 {
    fn encode(&self) -> Option<[u64; 4]> {
        Address(self.to_bits().into()).encode()
    }
}

impl<T> KernelArg for Buffer<T> {
    fn encode(&self) -> Option<[u64; 4]> {
        self.get_address(0).encode()
    }
}

impl KernelArg for DeviceTensor {
    fn encode(&self) -> Option<[u64; 4]> {
        self.get_address(0).encode()
    }
}

impl<T: KernelArg> KernelArg for &T {
    fn encode(&self) -> Option<[u64; 4]> {
        (*self).encode()
    }
}

/// `None` is encoded as the null pointer.
impl<T: KernelArg> KernelArg for Option<T> {
    fn encode(&self) -> Option<[u64; 4]> {
        self.as_ref().map_or(Some([0; 4]), KernelArg::encode)
    }
}
