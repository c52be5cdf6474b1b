//! Layouts, views, slices and copies.

mod common;

use common::{assert_failed, assert_invalid};
use lite::{DataType, Device, Element, Layout, Result, Tensor, s};

fn counting(shape: &[usize]) -> Result<Tensor> {
    Tensor::from_slice(shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i32))
}

#[test]
fn every_element_type_keeps_its_values() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(values: [T; 2]) -> Result<()> {
        let tensor = Tensor::from_slice(&[2, 1], &values)?.to_device(Device::Cpu)?;
        assert_eq!(tensor.layout()?, Layout::new(&[2, 1], T::DATA_TYPE)?);
        assert_eq!(tensor.as_slice::<T>()?, values);
        assert_eq!(tensor.as_bytes()?.len(), size_of_val(&values));
        Ok(())
    }
    #[cfg(feature = "half")]
    check([half::f16::MIN, half::f16::ONE])?;
    check([f32::MIN, 0.5])?;
    check([i32::MIN, 1])?;
    check([i16::MIN, 1])?;
    check([i8::MIN, 1])?;
    check([u16::MAX, 1])?;
    check([u8::MAX, 1])?;
    check([true, false])
}

#[test]
fn a_view_of_another_type_is_refused() -> Result<()> {
    let mut tensor = counting(&[4])?;
    assert_invalid(tensor.as_slice::<f32>(), "holds I32, not F32");
    assert_invalid(tensor.as_mut_slice::<u8>(), "holds I32, not U8");
    assert_invalid(tensor.copy_from_slice(&[0u16; 4]), "holds I32, not U16");
    assert_invalid(tensor.copy_from(&Tensor::from_slice(&[1], &[1u8])?), "holds I32, not U8");
    assert_invalid(tensor.copy_from_slice(&[0; 5]), "has 4 elements, not 5");
    assert_eq!(tensor.as_slice::<i32>()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn bytes_that_are_no_bools_are_never_seen_as_bools() -> Result<()> {
    let mut tensor = Tensor::from_slice(&[2], &[1u8, 2])?;
    tensor.set_layout(Layout::new(&[2], DataType::Bool)?)?;
    assert_invalid(tensor.as_slice::<bool>(), "neither false nor true");
    assert_invalid(tensor.as_mut_slice::<bool>(), "neither false nor true");
    tensor.copy_from_slice(&[false, true])?;
    assert_eq!(tensor.as_slice::<bool>()?, [false, true]);
    Ok(())
}

#[test]
fn empty_tensors_give_empty_slices() -> Result<()> {
    for shape in [&[][..], &[0], &[3, 0]] {
        let mut tensor = Tensor::zeros(Layout::new(shape, DataType::F32)?)?;
        assert_eq!(tensor.layout()?.shape(), shape);
        tensor.fill_zero()?;
        assert!(tensor.as_slice::<f32>()?.is_empty() && tensor.as_mut_bytes()?.is_empty());
        assert_eq!(tensor.to_device(Device::Cpu)?.layout()?.shape(), shape);
    }
    Ok(())
}

#[test]
fn impossible_layouts_are_errors() {
    assert_invalid(Layout::new(&[1; 8], DataType::U8), "more than 7");
    assert_invalid(Layout::new(&[usize::MAX, 2], DataType::U8), "too large");
    assert_invalid(Layout::new(&[0, 1 << 61], DataType::F32), "too large");
}

#[test]
fn the_layout_is_always_the_present_one() -> Result<()> {
    let mut tensor = counting(&[2, 3])?;
    tensor.reshape(&[-1, 2])?;
    assert_failed(tensor.reshape(&[4, 2]), "cannot become");
    assert_failed(tensor.set_layout(Layout::new(&[1 << 60], DataType::U8)?), "no memory");
    assert_eq!(tensor.layout()?, Layout::new(&[3, 2], DataType::I32)?);
    assert_eq!(tensor.as_slice::<i32>()?, [0, 1, 2, 3, 4, 5]);
    tensor.set_layout(Layout::new(&[100], DataType::F32)?)?;
    assert_eq!(tensor.as_slice::<f32>()?, [0.0; 100]);
    tensor.set_layout(Layout::new(&[1; 7], DataType::F32)?)?;
    assert_eq!(tensor.layout()?.shape(), [1; 7]);
    Ok(())
}

#[test]
fn slices_view_the_same_memory() -> Result<()> {
    let mut whole = counting(&[3, 4])?;
    let row = whole.slice(s![1])?;
    assert_eq!(row.layout()?.shape(), [1, 4]);
    assert!(std::ptr::eq(row.as_slice::<i32>()?, &whole.as_slice()?[4..8]));
    assert_eq!(row.slice(s![.., 1..=2])?.to_vec::<i32>()?, [5, 6]);
    drop(row);
    whole.slice_mut(s![2..])?.as_mut_slice::<i32>()?.fill(-1);
    assert_eq!(whole.as_slice::<i32>()?[7..], [7, -1, -1, -1, -1]);
    Ok(())
}

#[test]
fn strided_views_are_copied_and_never_seen_as_slices() -> Result<()> {
    let mut whole = counting(&[3, 4])?;
    let mut corners = whole.slice_mut(s![..;2, ..;3])?;
    assert!(!corners.is_contiguous()?);
    assert_invalid(corners.as_slice::<i32>(), "strided");
    assert_invalid(corners.as_mut_bytes(), "strided");
    assert_eq!(corners.to_vec::<i32>()?, [0, 3, 8, 11]);
    corners.copy_from_slice(&[20, 21, 22, 23])?;
    drop(corners);
    whole.slice_mut(s![.., 1])?.fill_zero()?;
    assert_eq!(whole.as_slice::<i32>()?, [20, 0, 2, 21, 4, 0, 6, 7, 22, 0, 10, 23]);
    Ok(())
}

#[test]
fn slices_stay_inside_the_tensor() -> Result<()> {
    let whole = counting(&[3, 4])?;
    assert_invalid(whole.slice(s![3]), "no part of an axis of 3");
    assert_invalid(whole.slice(s![usize::MAX]), "no part of an axis of 3");
    assert_invalid(whole.slice(s![.., 5..]), "no part of an axis of 4");
    assert_invalid(whole.slice(s![..;0]), "by 0");
    assert_invalid(whole.slice(s![0, 0, 0]), "no 3 axes");
    assert_eq!(whole.slice(s![..;usize::MAX])?.to_vec::<i32>()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn only_an_owner_takes_the_shape_of_a_copy() -> Result<()> {
    let (mut tensor, source) = (counting(&[2])?, counting(&[2, 2])?);
    assert_invalid(tensor.view_mut().copy_from(&source), "cannot take I32[2, 2]");
    tensor.copy_from(&source)?;
    assert_eq!((tensor.layout()?, tensor.to_vec::<i32>()?), (source.layout()?, vec![0, 1, 2, 3]));
    Ok(())
}

#[test]
fn concat_joins_views() -> Result<()> {
    let whole = counting(&[2, 2])?;
    let joined = Tensor::concat(&[whole.view(), whole.slice(s![.., 0])?], 1, Device::Cpu)?;
    assert_eq!(joined.as_slice::<i32>()?, [0, 1, 0, 2, 3, 2]);
    assert_failed(Tensor::concat(&[whole.view(), joined.view()], 0, Device::Cpu), "cannot join");
    assert!(Tensor::concat(&[], 0, Device::Cpu).is_err());
    Ok(())
}

#[test]
fn foreign_memory_is_used_in_place_and_checked_for_alignment() -> Result<()> {
    let (mut values, layout) = ([1, 2, 3], Layout::new(&[2], DataType::I32)?);
    let data = values.as_mut_ptr().cast::<std::ffi::c_void>();
    // SAFETY: bytes 1 to 8 are inside `values`, which nothing else uses meanwhile.
    let askew = unsafe { Tensor::from_raw_parts(data.wrapping_byte_add(1), layout, Device::Cpu) }?;
    assert_invalid(askew.as_slice::<i32>(), "not aligned");
    drop(askew);
    // SAFETY: so are bytes 0 to 7.
    unsafe { Tensor::from_raw_parts(data, layout, Device::Cpu) }?.fill_zero()?;
    assert_eq!(values, [0, 0, 3]);
    Ok(())
}

#[test]
fn gpu_memory_is_copied_and_never_seen_as_a_slice() -> Result<()> {
    let (host, gpus) = (counting(&[2, 2])?, lite::gpu_count()? as u32);
    assert!(matches!(host.to_device(Device::Cuda(gpus)), Err(lite::Error::Failed(_))));
    for gpu in 0..gpus {
        let copy = host.to_device(Device::Cuda(gpu))?;
        assert_invalid(copy.as_slice::<i32>(), "GPU memory");
        assert_eq!(copy.to_vec::<i32>()?, [0, 1, 2, 3]);
        let mut pinned = Tensor::zeros_pinned(host.layout()?, gpu)?;
        pinned.copy_from(&copy)?;
        assert_eq!(pinned.as_slice::<i32>()?, [0, 1, 2, 3]);
    }
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn arrays_have_the_tensors_shape_and_memory() -> Result<()> {
    let mut tensor = Tensor::from_array(&ndarray::array![[0, 1, 2], [3, 4, 5]].t())?;
    tensor.as_array_mut::<i32>()?[[2, 0]] = 9;
    assert_eq!(tensor.as_slice::<i32>()?, [0, 3, 1, 4, 9, 5]);
    tensor.reshape(&[2, 3])?;
    assert_eq!(tensor.as_array::<i32>()?, ndarray::array![[0, 3, 1], [4, 9, 5]].into_dyn());
    assert_invalid(tensor.slice(s![.., 0])?.as_array::<i32>(), "strided");
    assert_invalid(tensor.as_array_mut::<f32>(), "holds I32");
    tensor.set_layout(Layout::new(&[], DataType::I32)?)?;
    assert_eq!(tensor.as_array::<i32>()?.shape(), [0]);
    assert_eq!(Tensor::from_array(&ndarray::arr0(5u8))?.as_slice::<u8>()?, [5]);
    Ok(())
}
