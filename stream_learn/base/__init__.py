"""What every layer uses: errors, named arrays, the kernel decorator and SIMD lanes."""
