//! The exported C functions. Their names, arguments and numbers are those of `cuda.h` and `cublas_api.h`.

/// Defines exported functions whose bodies run with the driver locked.
macro_rules! exports {
    ($(fn $name:ident($driver:pat $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> i32 {
            $crate::driver::call(stringify!($name), |$driver| $body)
        }
    )*};
}

mod blas;
mod device;
mod memory;
mod module;
mod status;
mod stream;

use crate::error::{Result, require};

/// Where the caller wants a result.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    fn set(&self, value: T) -> Result {
        self.set_all(&[value])
    }

    fn set_all(&self, values: &[T]) -> Result {
        require!(!self.0.is_null(), "invalid value: a null pointer for a result");
        // SAFETY: the C interface obliges the caller to give room for the result.
        unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }
}

/// Values that the caller lends for the length of a call.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct In<T>(*const T);

impl<T> In<T> {
    fn slice(&self, length: usize) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        require!(!self.0.is_null(), "invalid value: a null pointer for an argument");
        // SAFETY: the C interface obliges the caller to give this many values.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}
