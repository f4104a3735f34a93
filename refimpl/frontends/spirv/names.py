"""The names of SPIR-V's instructions, by number, so that a refusal can say what it met."""


def _numbered(text: str) -> dict[int, str]:
    """A number in `text` belongs to the next name, and the names after that count upwards."""
    names, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            names[number] = word
            number += 1
    return names


CORE = _numbered("""
    0 Nop Undef SourceContinued Source SourceExtension Name MemberName String Line 10 Extension
    ExtInstImport ExtInst 14 MemoryModel EntryPoint ExecutionMode Capability 19 TypeVoid
    TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler TypeSampledImage
    TypeArray TypeRuntimeArray TypeStruct TypeOpaque TypePointer TypeFunction TypeEvent
    TypeDeviceEvent TypeReserveId TypeQueue TypePipe TypeForwardPointer 41 ConstantTrue
    ConstantFalse Constant ConstantComposite ConstantSampler ConstantNull 48 SpecConstantTrue
    SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp 54 Function
    FunctionParameter FunctionEnd FunctionCall 59 Variable ImageTexelPointer Load Store
    CopyMemory CopyMemorySized AccessChain InBoundsAccessChain PtrAccessChain ArrayLength
    GenericPtrMemSemantics InBoundsPtrAccessChain Decorate MemberDecorate DecorationGroup
    GroupDecorate GroupMemberDecorate 77 VectorExtractDynamic VectorInsertDynamic VectorShuffle
    CompositeConstruct CompositeExtract CompositeInsert CopyObject Transpose 86 SampledImage
    ImageSampleImplicitLod ImageSampleExplicitLod ImageSampleDrefImplicitLod
    ImageSampleDrefExplicitLod ImageSampleProjImplicitLod ImageSampleProjExplicitLod
    ImageSampleProjDrefImplicitLod ImageSampleProjDrefExplicitLod ImageFetch ImageGather
    ImageDrefGather ImageRead ImageWrite Image ImageQueryFormat ImageQueryOrder
    ImageQuerySizeLod ImageQuerySize ImageQueryLod ImageQueryLevels ImageQuerySamples 109
    ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert QuantizeToF16
    ConvertPtrToU SatConvertSToU SatConvertUToS ConvertUToPtr PtrCastToGeneric GenericCastToPtr
    GenericCastToPtrExplicit Bitcast 126 SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv
    FDiv UMod SRem SMod FRem FMod VectorTimesScalar MatrixTimesScalar VectorTimesMatrix
    MatrixTimesVector MatrixTimesMatrix OuterProduct Dot IAddCarry ISubBorrow UMulExtended
    SMulExtended 154 Any All IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered
    Unordered LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual
    INotEqual UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan
    ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan
    FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual
    FOrdGreaterThanEqual FUnordGreaterThanEqual 194 ShiftRightLogical ShiftRightArithmetic
    ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not BitFieldInsert BitFieldSExtract
    BitFieldUExtract BitReverse BitCount 207 DPdx DPdy Fwidth DPdxFine DPdyFine FwidthFine
    DPdxCoarse DPdyCoarse FwidthCoarse 218 EmitVertex EndPrimitive EmitStreamVertex
    EndStreamPrimitive 224 ControlBarrier MemoryBarrier 227 AtomicLoad AtomicStore
    AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak AtomicIIncrement
    AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd
    AtomicOr AtomicXor 245 Phi LoopMerge SelectionMerge Label Branch BranchConditional Switch
    Kill Return ReturnValue Unreachable LifetimeStart LifetimeStop 259 GroupAsyncCopy
    GroupWaitEvents GroupAll GroupAny GroupBroadcast GroupIAdd GroupFAdd GroupFMin GroupUMin
    GroupSMin GroupFMax GroupUMax GroupSMax 274 ReadPipe WritePipe ReservedReadPipe
    ReservedWritePipe ReserveReadPipePackets ReserveWritePipePackets CommitReadPipe
    CommitWritePipe IsValidReserveId GetNumPipePackets GetMaxPipePackets
    GroupReserveReadPipePackets GroupReserveWritePipePackets GroupCommitReadPipe
    GroupCommitWritePipe 291 EnqueueMarker EnqueueKernel GetKernelNDrangeSubGroupCount
    GetKernelNDrangeMaxSubGroupSize GetKernelWorkGroupSize
    GetKernelPreferredWorkGroupSizeMultiple RetainEvent ReleaseEvent CreateUserEvent
    IsValidEvent SetUserEventStatus CaptureEventProfilingInfo GetDefaultQueue BuildNDRange
    ImageSparseSampleImplicitLod ImageSparseSampleExplicitLod ImageSparseSampleDrefImplicitLod
    ImageSparseSampleDrefExplicitLod ImageSparseSampleProjImplicitLod
    ImageSparseSampleProjExplicitLod ImageSparseSampleProjDrefImplicitLod
    ImageSparseSampleProjDrefExplicitLod ImageSparseFetch ImageSparseGather
    ImageSparseDrefGather ImageSparseTexelsResident NoLine AtomicFlagTestAndSet AtomicFlagClear
    ImageSparseRead SizeOf TypePipeStorage ConstantPipeStorage CreatePipeFromPipeStorage
    GetKernelLocalSizeForSubgroupCount GetKernelMaxNumSubgroups TypeNamedBarrier
    NamedBarrierInitialize MemoryNamedBarrier ModuleProcessed ExecutionModeId DecorateId
    GroupNonUniformElect GroupNonUniformAll GroupNonUniformAny GroupNonUniformAllEqual
    GroupNonUniformBroadcast GroupNonUniformBroadcastFirst GroupNonUniformBallot
    GroupNonUniformInverseBallot GroupNonUniformBallotBitExtract GroupNonUniformBallotBitCount
    GroupNonUniformBallotFindLSB GroupNonUniformBallotFindMSB GroupNonUniformShuffle
    GroupNonUniformShuffleXor GroupNonUniformShuffleUp GroupNonUniformShuffleDown
    GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul
    GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax
    GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr
    GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd GroupNonUniformLogicalOr
    GroupNonUniformLogicalXor GroupNonUniformQuadBroadcast GroupNonUniformQuadSwap 400
    CopyLogical PtrEqual PtrNotEqual PtrDiff 4416 TerminateInvocation 4421 SubgroupBallotKHR
    SubgroupFirstInvocationKHR 4428 SubgroupAllKHR SubgroupAnyKHR SubgroupAllEqualKHR
    GroupNonUniformRotateKHR SubgroupReadInvocationKHR 4445 TraceRayKHR ExecuteCallableKHR
    ConvertUToAccelerationStructureKHR IgnoreIntersectionKHR TerminateRayKHR SDot UDot SUDot
    SDotAccSat UDotAccSat SUDotAccSat 4472 TypeRayQueryKHR RayQueryInitializeKHR
    RayQueryTerminateKHR RayQueryGenerateIntersectionKHR RayQueryConfirmIntersectionKHR
    RayQueryProceedKHR 4479 RayQueryGetIntersectionTypeKHR 5000 GroupIAddNonUniformAMD
    GroupFAddNonUniformAMD GroupFMinNonUniformAMD GroupUMinNonUniformAMD GroupSMinNonUniformAMD
    GroupFMaxNonUniformAMD GroupUMaxNonUniformAMD GroupSMaxNonUniformAMD 5011
    FragmentMaskFetchAMD FragmentFetchAMD 5056 ReadClockKHR 5249 HitObjectRecordHitMotionNV
    HitObjectRecordHitWithIndexMotionNV HitObjectRecordMissMotionNV HitObjectGetWorldToObjectNV
    HitObjectGetObjectToWorldNV HitObjectGetObjectRayDirectionNV HitObjectGetObjectRayOriginNV
    HitObjectTraceRayMotionNV HitObjectGetShaderRecordBufferHandleNV
    HitObjectGetShaderBindingTableRecordIndexNV HitObjectRecordEmptyNV HitObjectTraceRayNV
    HitObjectRecordHitNV HitObjectRecordHitWithIndexNV HitObjectRecordMissNV
    HitObjectExecuteShaderNV HitObjectGetCurrentTimeNV HitObjectGetAttributesNV
    HitObjectGetHitKindNV HitObjectGetPrimitiveIndexNV HitObjectGetGeometryIndexNV
    HitObjectGetInstanceIdNV HitObjectGetInstanceCustomIndexNV HitObjectGetWorldRayDirectionNV
    HitObjectGetWorldRayOriginNV HitObjectGetRayTMaxNV HitObjectGetRayTMinNV HitObjectIsEmptyNV
    HitObjectIsHitNV HitObjectIsMissNV ReorderThreadWithHitObjectNV ReorderThreadWithHintNV
    TypeHitObjectNV 5283 ImageSampleFootprintNV 5294 EmitMeshTasksEXT SetMeshOutputsEXT
    GroupNonUniformPartitionNV 5299 WritePackedPrimitiveIndices4x8NV 5334 ReportIntersectionNV
    IgnoreIntersectionNV TerminateRayNV TraceNV TraceMotionNV TraceRayMotionNV 5341
    TypeAccelerationStructureNV 5344 ExecuteCallableNV 5358 TypeCooperativeMatrixNV
    CooperativeMatrixLoadNV CooperativeMatrixStoreNV CooperativeMatrixMulAddNV
    CooperativeMatrixLengthNV 5364 BeginInvocationInterlockEXT EndInvocationInterlockEXT 5380
    DemoteToHelperInvocation IsHelperInvocationEXT 5391 ConvertUToImageNV ConvertUToSamplerNV
    ConvertImageToUNV ConvertSamplerToUNV ConvertUToSampledImageNV ConvertSampledImageToUNV
    SamplerImageAddressingModeNV 5571 SubgroupShuffleINTEL SubgroupShuffleDownINTEL
    SubgroupShuffleUpINTEL SubgroupShuffleXorINTEL SubgroupBlockReadINTEL
    SubgroupBlockWriteINTEL SubgroupImageBlockReadINTEL SubgroupImageBlockWriteINTEL 5580
    SubgroupImageMediaBlockReadINTEL SubgroupImageMediaBlockWriteINTEL 5585
    UCountLeadingZerosINTEL UCountTrailingZerosINTEL AbsISubINTEL AbsUSubINTEL IAddSatINTEL
    UAddSatINTEL IAverageINTEL UAverageINTEL IAverageRoundedINTEL UAverageRoundedINTEL
    ISubSatINTEL USubSatINTEL IMul32x16INTEL UMul32x16INTEL 5600 ConstantFunctionPointerINTEL
    FunctionPointerCallINTEL 5609 AsmTargetINTEL AsmINTEL AsmCallINTEL 5614 AtomicFMinEXT
    AtomicFMaxEXT 5630 AssumeTrueKHR ExpectKHR DecorateString MemberDecorateString 5699
    VmeImageINTEL TypeVmeImageINTEL TypeAvcImePayloadINTEL TypeAvcRefPayloadINTEL
    TypeAvcSicPayloadINTEL TypeAvcMcePayloadINTEL TypeAvcMceResultINTEL TypeAvcImeResultINTEL
    TypeAvcImeResultSingleReferenceStreamoutINTEL TypeAvcImeResultDualReferenceStreamoutINTEL
    TypeAvcImeSingleReferenceStreaminINTEL TypeAvcImeDualReferenceStreaminINTEL
    TypeAvcRefResultINTEL TypeAvcSicResultINTEL
    SubgroupAvcMceGetDefaultInterBaseMultiReferencePenaltyINTEL
    SubgroupAvcMceSetInterBaseMultiReferencePenaltyINTEL
    SubgroupAvcMceGetDefaultInterShapePenaltyINTEL SubgroupAvcMceSetInterShapePenaltyINTEL
    SubgroupAvcMceGetDefaultInterDirectionPenaltyINTEL
    SubgroupAvcMceSetInterDirectionPenaltyINTEL
    SubgroupAvcMceGetDefaultIntraLumaShapePenaltyINTEL
    SubgroupAvcMceGetDefaultInterMotionVectorCostTableINTEL
    SubgroupAvcMceGetDefaultHighPenaltyCostTableINTEL
    SubgroupAvcMceGetDefaultMediumPenaltyCostTableINTEL
    SubgroupAvcMceGetDefaultLowPenaltyCostTableINTEL
    SubgroupAvcMceSetMotionVectorCostFunctionINTEL
    SubgroupAvcMceGetDefaultIntraLumaModePenaltyINTEL
    SubgroupAvcMceGetDefaultNonDcLumaIntraPenaltyINTEL
    SubgroupAvcMceGetDefaultIntraChromaModeBasePenaltyINTEL SubgroupAvcMceSetAcOnlyHaarINTEL
    SubgroupAvcMceSetSourceInterlacedFieldPolarityINTEL
    SubgroupAvcMceSetSingleReferenceInterlacedFieldPolarityINTEL
    SubgroupAvcMceSetDualReferenceInterlacedFieldPolaritiesINTEL
    SubgroupAvcMceConvertToImePayloadINTEL SubgroupAvcMceConvertToImeResultINTEL
    SubgroupAvcMceConvertToRefPayloadINTEL SubgroupAvcMceConvertToRefResultINTEL
    SubgroupAvcMceConvertToSicPayloadINTEL SubgroupAvcMceConvertToSicResultINTEL
    SubgroupAvcMceGetMotionVectorsINTEL SubgroupAvcMceGetInterDistortionsINTEL
    SubgroupAvcMceGetBestInterDistortionsINTEL SubgroupAvcMceGetInterMajorShapeINTEL
    SubgroupAvcMceGetInterMinorShapeINTEL SubgroupAvcMceGetInterDirectionsINTEL
    SubgroupAvcMceGetInterMotionVectorCountINTEL SubgroupAvcMceGetInterReferenceIdsINTEL
    SubgroupAvcMceGetInterReferenceInterlacedFieldPolaritiesINTEL SubgroupAvcImeInitializeINTEL
    SubgroupAvcImeSetSingleReferenceINTEL SubgroupAvcImeSetDualReferenceINTEL
    SubgroupAvcImeRefWindowSizeINTEL SubgroupAvcImeAdjustRefOffsetINTEL
    SubgroupAvcImeConvertToMcePayloadINTEL SubgroupAvcImeSetMaxMotionVectorCountINTEL
    SubgroupAvcImeSetUnidirectionalMixDisableINTEL
    SubgroupAvcImeSetEarlySearchTerminationThresholdINTEL SubgroupAvcImeSetWeightedSadINTEL
    SubgroupAvcImeEvaluateWithSingleReferenceINTEL SubgroupAvcImeEvaluateWithDualReferenceINTEL
    SubgroupAvcImeEvaluateWithSingleReferenceStreaminINTEL
    SubgroupAvcImeEvaluateWithDualReferenceStreaminINTEL
    SubgroupAvcImeEvaluateWithSingleReferenceStreamoutINTEL
    SubgroupAvcImeEvaluateWithDualReferenceStreamoutINTEL
    SubgroupAvcImeEvaluateWithSingleReferenceStreaminoutINTEL
    SubgroupAvcImeEvaluateWithDualReferenceStreaminoutINTEL
    SubgroupAvcImeConvertToMceResultINTEL SubgroupAvcImeGetSingleReferenceStreaminINTEL
    SubgroupAvcImeGetDualReferenceStreaminINTEL SubgroupAvcImeStripSingleReferenceStreamoutINTEL
    SubgroupAvcImeStripDualReferenceStreamoutINTEL
    SubgroupAvcImeGetStreamoutSingleReferenceMajorShapeMotionVectorsINTEL
    SubgroupAvcImeGetStreamoutSingleReferenceMajorShapeDistortionsINTEL
    SubgroupAvcImeGetStreamoutSingleReferenceMajorShapeReferenceIdsINTEL
    SubgroupAvcImeGetStreamoutDualReferenceMajorShapeMotionVectorsINTEL
    SubgroupAvcImeGetStreamoutDualReferenceMajorShapeDistortionsINTEL
    SubgroupAvcImeGetStreamoutDualReferenceMajorShapeReferenceIdsINTEL
    SubgroupAvcImeGetBorderReachedINTEL SubgroupAvcImeGetTruncatedSearchIndicationINTEL
    SubgroupAvcImeGetUnidirectionalEarlySearchTerminationINTEL
    SubgroupAvcImeGetWeightingPatternMinimumMotionVectorINTEL
    SubgroupAvcImeGetWeightingPatternMinimumDistortionINTEL SubgroupAvcFmeInitializeINTEL
    SubgroupAvcBmeInitializeINTEL SubgroupAvcRefConvertToMcePayloadINTEL
    SubgroupAvcRefSetBidirectionalMixDisableINTEL SubgroupAvcRefSetBilinearFilterEnableINTEL
    SubgroupAvcRefEvaluateWithSingleReferenceINTEL SubgroupAvcRefEvaluateWithDualReferenceINTEL
    SubgroupAvcRefEvaluateWithMultiReferenceINTEL
    SubgroupAvcRefEvaluateWithMultiReferenceInterlacedINTEL
    SubgroupAvcRefConvertToMceResultINTEL SubgroupAvcSicInitializeINTEL
    SubgroupAvcSicConfigureSkcINTEL SubgroupAvcSicConfigureIpeLumaINTEL
    SubgroupAvcSicConfigureIpeLumaChromaINTEL SubgroupAvcSicGetMotionVectorMaskINTEL
    SubgroupAvcSicConvertToMcePayloadINTEL SubgroupAvcSicSetIntraLumaShapePenaltyINTEL
    SubgroupAvcSicSetIntraLumaModeCostFunctionINTEL
    SubgroupAvcSicSetIntraChromaModeCostFunctionINTEL SubgroupAvcSicSetBilinearFilterEnableINTEL
    SubgroupAvcSicSetSkcForwardTransformEnableINTEL SubgroupAvcSicSetBlockBasedRawSkipSadINTEL
    SubgroupAvcSicEvaluateIpeINTEL SubgroupAvcSicEvaluateWithSingleReferenceINTEL
    SubgroupAvcSicEvaluateWithDualReferenceINTEL SubgroupAvcSicEvaluateWithMultiReferenceINTEL
    SubgroupAvcSicEvaluateWithMultiReferenceInterlacedINTEL
    SubgroupAvcSicConvertToMceResultINTEL SubgroupAvcSicGetIpeLumaShapeINTEL
    SubgroupAvcSicGetBestIpeLumaDistortionINTEL SubgroupAvcSicGetBestIpeChromaDistortionINTEL
    SubgroupAvcSicGetPackedIpeLumaModesINTEL SubgroupAvcSicGetIpeChromaModeINTEL
    SubgroupAvcSicGetPackedSkcLumaCountThresholdINTEL
    SubgroupAvcSicGetPackedSkcLumaSumThresholdINTEL SubgroupAvcSicGetInterRawSadsINTEL 5818
    VariableLengthArrayINTEL SaveMemoryINTEL RestoreMemoryINTEL 5840 ArbitraryFloatSinCosPiINTEL
    ArbitraryFloatCastINTEL ArbitraryFloatCastFromIntINTEL ArbitraryFloatCastToIntINTEL 5846
    ArbitraryFloatAddINTEL ArbitraryFloatSubINTEL ArbitraryFloatMulINTEL ArbitraryFloatDivINTEL
    ArbitraryFloatGTINTEL ArbitraryFloatGEINTEL ArbitraryFloatLTINTEL ArbitraryFloatLEINTEL
    ArbitraryFloatEQINTEL ArbitraryFloatRecipINTEL ArbitraryFloatRSqrtINTEL
    ArbitraryFloatCbrtINTEL ArbitraryFloatHypotINTEL ArbitraryFloatSqrtINTEL
    ArbitraryFloatLogINTEL ArbitraryFloatLog2INTEL ArbitraryFloatLog10INTEL
    ArbitraryFloatLog1pINTEL ArbitraryFloatExpINTEL ArbitraryFloatExp2INTEL
    ArbitraryFloatExp10INTEL ArbitraryFloatExpm1INTEL ArbitraryFloatSinINTEL
    ArbitraryFloatCosINTEL ArbitraryFloatSinCosINTEL ArbitraryFloatSinPiINTEL
    ArbitraryFloatCosPiINTEL ArbitraryFloatASinINTEL ArbitraryFloatASinPiINTEL
    ArbitraryFloatACosINTEL ArbitraryFloatACosPiINTEL ArbitraryFloatATanINTEL
    ArbitraryFloatATanPiINTEL ArbitraryFloatATan2INTEL ArbitraryFloatPowINTEL
    ArbitraryFloatPowRINTEL ArbitraryFloatPowNINTEL 5887 LoopControlINTEL 5911
    AliasDomainDeclINTEL AliasScopeDeclINTEL AliasScopeListDeclINTEL 5923 FixedSqrtINTEL
    FixedRecipINTEL FixedRsqrtINTEL FixedSinINTEL FixedCosINTEL FixedSinCosINTEL FixedSinPiINTEL
    FixedCosPiINTEL FixedSinCosPiINTEL FixedLogINTEL FixedExpINTEL PtrCastToCrossWorkgroupINTEL
    5938 CrossWorkgroupCastToPtrINTEL 5946 ReadPipeBlockingINTEL WritePipeBlockingINTEL 5949
    FPGARegINTEL 6016 RayQueryGetRayTMinKHR RayQueryGetRayFlagsKHR RayQueryGetIntersectionTKHR
    RayQueryGetIntersectionInstanceCustomIndexKHR RayQueryGetIntersectionInstanceIdKHR
    RayQueryGetIntersectionInstanceShaderBindingTableRecordOffsetKHR
    RayQueryGetIntersectionGeometryIndexKHR RayQueryGetIntersectionPrimitiveIndexKHR
    RayQueryGetIntersectionBarycentricsKHR RayQueryGetIntersectionFrontFaceKHR
    RayQueryGetIntersectionCandidateAABBOpaqueKHR RayQueryGetIntersectionObjectRayDirectionKHR
    RayQueryGetIntersectionObjectRayOriginKHR RayQueryGetWorldRayDirectionKHR
    RayQueryGetWorldRayOriginKHR RayQueryGetIntersectionObjectToWorldKHR
    RayQueryGetIntersectionWorldToObjectKHR 6035 AtomicFAddEXT 6086 TypeBufferSurfaceINTEL 6090
    TypeStructContinuedINTEL ConstantCompositeContinuedINTEL SpecConstantCompositeContinuedINTEL
    6142 ControlBarrierArriveINTEL ControlBarrierWaitINTEL 6401 GroupIMulKHR GroupFMulKHR
    GroupBitwiseAndKHR GroupBitwiseOrKHR GroupBitwiseXorKHR GroupLogicalAndKHR GroupLogicalOrKHR
    GroupLogicalXorKHR
""")

GLSL = _numbered("""
    1 Round RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin Cos Tan
    Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt
    Determinant MatrixInverse Modf ModfStruct FMin UMin SMin FMax UMax SMax FClamp UClamp SClamp
    FMix IMix Step SmoothStep Fma Frexp FrexpStruct Ldexp PackSnorm4x8 PackUnorm4x8
    PackSnorm2x16 PackUnorm2x16 PackHalf2x16 PackDouble2x32 UnpackSnorm2x16 UnpackUnorm2x16
    UnpackHalf2x16 UnpackSnorm4x8 UnpackUnorm4x8 UnpackDouble2x32 Length Distance Cross
    Normalize FaceForward Reflect Refract FindILsb FindSMsb FindUMsb InterpolateAtCentroid
    InterpolateAtSample InterpolateAtOffset NMin NMax NClamp
""")

OPENCL = _numbered("""
    0 acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos
    cosh cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp
    hypot ilogb ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan
    nextafter pow pown powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt
    tan tanh tanpi tgamma trunc half_cos half_divide half_exp half_exp2 half_exp10 half_log
    half_log2 half_log10 half_powr half_recip half_rsqrt half_sin half_sqrt half_tan native_cos
    native_divide native_exp native_exp2 native_exp10 native_log native_log2 native_log10
    native_powr native_recip native_rsqrt native_sin native_sqrt native_tan fclamp degrees
    fmax_common fmin_common mix radians step smoothstep sign cross distance length normalize
    fast_distance fast_length fast_normalize 141 s_abs s_abs_diff s_add_sat u_add_sat s_hadd
    u_hadd s_rhadd u_rhadd s_clamp u_clamp clz ctz s_mad_hi u_mad_sat s_mad_sat s_max u_max
    s_min u_min s_mul_hi rotate s_sub_sat u_sub_sat u_upsample s_upsample popcount s_mad24
    u_mad24 s_mul24 u_mul24 vloadn vstoren vload_half vload_halfn vstore_half vstore_half_r
    vstore_halfn vstore_halfn_r vloada_halfn vstorea_halfn vstorea_halfn_r shuffle shuffle2
    printf prefetch bitselect select 201 u_abs u_abs_diff u_mul_hi u_mad_hi
""")
