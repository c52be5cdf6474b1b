//! What a [`Tensor`](crate::Tensor) may do with its memory, and for how long.
//!
//! These are type parameters only. Each kind of tensor is a type of its own, so `mem::swap` cannot
//! turn a borrowed one into an owned one.

use std::marker::PhantomData;

/// Owns its memory, like a `Vec`.
#[derive(Debug)]
pub struct Owned(());

/// Reads memory that is borrowed for `'a`, like a `&[T]`.
#[derive(Debug)]
pub struct Shared<'a>(PhantomData<&'a ()>);

/// Reads and writes memory that is borrowed for `'a`, like a `&mut [T]`.
#[derive(Debug)]
pub struct Exclusive<'a>(PhantomData<&'a mut ()>);

/// Belongs to a network that is borrowed for `'a`, like a `&mut Vec`.
#[derive(Debug)]
pub struct Bound<'a>(PhantomData<&'a mut ()>);

/// The tensor's elements can be written.
pub trait Writable: sealed::Sealed {}

/// The tensor can also take another layout.
pub trait Resizable: Writable {}

pub(crate) mod sealed {
    pub trait Sealed {
        const RESIZABLE: bool;
    }
}

impl sealed::Sealed for Owned {
    const RESIZABLE: bool = true;
}
impl sealed::Sealed for Bound<'_> {
    const RESIZABLE: bool = true;
}
impl sealed::Sealed for Exclusive<'_> {
    const RESIZABLE: bool = false;
}

impl Writable for Owned {}
impl Writable for Bound<'_> {}
impl Writable for Exclusive<'_> {}

impl Resizable for Owned {}
impl Resizable for Bound<'_> {}
