# Include this after find_package(Torch).
#
# LibTorch's package names MKL's folders under an MKL_ROOT that is usually
# unset. /lib/intel64 and the like would end up in every RPATH.
if(TARGET caffe2::mkl AND NOT MKL_ROOT)
  set_property(TARGET caffe2::mkl PROPERTY INTERFACE_LINK_DIRECTORIES "")
endif()
