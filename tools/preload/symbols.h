/*
 * The symbol names of LoadBinary and SaveBinary, by the first ROCm release that has the form and by
 * string ABI. From 6.2 the source is a path: std::filesystem's, the Filesystem TS's, or Boost's.
 */
#pragma once

#define LOAD "_ZN6miopen10LoadBinaryE"
#define SAVE "_ZN6miopen10SaveBinaryE"
#define TARGET "RKNS_16TargetPropertiesE"
#define STRING "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define VECTOR "RKSt6vectorIcSaIcEE"

#define LOAD_40_CXX11 LOAD STRING "mS7_S7_b"
#define SAVE_40_CXX11 SAVE STRING "S7_mS7_S7_b"
#define LOAD_41_CXX11 LOAD TARGET "m" STRING "SA_b"
#define SAVE_41_CXX11 SAVE STRING TARGET "mS7_S7_b"
#define LOAD_61_CXX11 LOAD TARGET "m" STRING "SA_"
#define SAVE_61_CXX11 SAVE STRING TARGET "mS7_S7_"
#define LOAD_62_CXX11 LOAD TARGET "mRKNSt10filesystem7__cxx114pathE" STRING
#define SAVE_62_CXX11                                                                              \
    SAVE VECTOR TARGET                                                                             \
        "mRKNSt10filesystem7__cxx114pathERKNSt7__cxx1112basic_stringIcSt11char_traitsIcES1_EE"
#define LOAD_62_TS_CXX11 LOAD TARGET "mRKNSt12experimental10filesystem2v17__cxx114pathE" STRING
#define SAVE_62_TS_CXX11                                                                           \
    SAVE VECTOR TARGET "mRKNSt12experimental10filesystem2v17__cxx114pathERKNSt7__cxx1112basic_"    \
                       "stringIcSt11char_traitsIcES1_EE"
#define LOAD_62_BOOST_CXX11 LOAD TARGET "mRKN5boost10filesystem4pathE" STRING
#define SAVE_62_BOOST_CXX11                                                                        \
    SAVE VECTOR TARGET                                                                             \
        "mRKN5boost10filesystem4pathERKNSt7__cxx1112basic_stringIcSt11char_traitsIcES1_EE"

#define LOAD_40_OLD LOAD "RKSsmS1_S1_b"
#define SAVE_40_OLD SAVE "RKSsS1_mS1_S1_b"
#define LOAD_41_OLD LOAD TARGET "mRKSsS4_b"
#define SAVE_41_OLD SAVE "RKSs" TARGET "mS1_S1_b"
#define LOAD_61_OLD LOAD TARGET "mRKSsS4_"
#define SAVE_61_OLD SAVE "RKSs" TARGET "mS1_S1_"
#define LOAD_62_OLD LOAD TARGET "mRKNSt10filesystem4pathERKSs"
#define SAVE_62_OLD SAVE VECTOR TARGET "mRKNSt10filesystem4pathERKSs"
#define LOAD_62_TS_OLD LOAD TARGET "mRKNSt12experimental10filesystem2v14pathERKSs"
#define SAVE_62_TS_OLD SAVE VECTOR TARGET "mRKNSt12experimental10filesystem2v14pathERKSs"
#define LOAD_62_BOOST_OLD LOAD TARGET "mRKN5boost10filesystem4pathERKSs"
#define SAVE_62_BOOST_OLD SAVE VECTOR TARGET "mRKN5boost10filesystem4pathERKSs"
