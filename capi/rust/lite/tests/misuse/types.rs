//! Uses that the types have no room for.

use std::ffi::c_void;
use std::mem;

use lite::*;

fn elements_of_any_type(tensor: Tensor) {
    tensor.as_slice::<&u8>(); //~ E0277
}

#[derive(Clone, Copy)]
struct Reference(&'static u8);

impl Element for Reference { //~ E0277
    const DATA_TYPE: DataType = DataType::U8;
}

fn write_through_a_shared_slice(tensor: &Tensor) {
    tensor.slice(s![0]).unwrap().fill_zero(); //~ E0599
}

fn write_an_output(network: &Network) {
    network.output("y").unwrap().as_mut_slice::<f32>(); //~ E0599
}

fn resize_a_view(mut view: TensorViewMut<'_>, layout: Layout) {
    view.set_layout(layout); //~ E0599
}

fn own_a_view(mut view: TensorViewMut<'_>, mut owned: Tensor) {
    mem::swap(&mut owned, &mut view); //~ E0308
}

fn feed_borrowed_memory(mut input: Input<'_>, mut view: TensorViewMut<'_>) {
    input.swap(&mut view); //~ E0308
}

fn copy_a_view(view: TensorViewMut<'_>) {
    view.clone(); //~ E0599
}

fn forge_a_shape(mut layout: Layout) {
    layout.rank = 8; //~ E0616
}

fn any_address_in_safe_code(address: *mut c_void, layout: Layout) {
    Tensor::from_raw_parts(address, layout, Device::Cpu); //~ E0133
}

fn a_pointer_as_a_setting(name: *const std::ffi::c_char) {
    Network::builder().decryption(name); //~ E0308
}

fn any_library_in_safe_code() {
    lite::load("any.so"); //~ E0133
}

fn reach_the_loaded_library() {
    let _ = &lite::library::API; //~ E0603
}
