// The one entry point of a program, whose FUNCTION, ARGUMENTS and so on the driver defines. OpenCL 1.2 cannot
// pass pointers in a struct, so the struct is put together here.
__kernel __attribute__((reqd_work_group_size(kGroup, 1, 1))) void entry(GLOBAL uchar* b0, GLOBAL uchar* b1,
                                                                        GLOBAL uchar* b2, GLOBAL uchar* b3,
                                                                        GLOBAL uchar* b4, GLOBAL uchar* b5,
                                                                        GLOBAL uchar* b6, GLOBAL uchar* b7,
                                                                        ulong8 offsets, uint16 scalars) {
  SHARED Four shared[SHARED_FLOATS / 4 + 1];
  SHARED float exchange[kGroup + kTeams];
  GLOBAL uchar* const pointers[8] = {b0 + offsets.s0, b1 + offsets.s1, b2 + offsets.s2, b3 + offsets.s3,
                                     b4 + offsets.s4, b5 + offsets.s5, b6 + offsets.s6, b7 + offsets.s7};
  union {
    struct {
      GLOBAL uchar* pointers[POINTERS];
      uint scalars[16];
    } parts;
    ARGUMENTS whole;
  } arguments;
  UNROLL
  for (int i = 0; i < POINTERS; ++i) arguments.parts.pointers[i] = pointers[i];
  vstore16(scalars, 0, arguments.parts.scalars);
  const Item item = {(uint)get_group_id(0), (uint)get_local_id(0), (SHARED float*)shared, exchange};
  const Storage storage = STORAGE;
  FUNCTION(item, storage, arguments.whole);
}
