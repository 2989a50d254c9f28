//! Macros that implement the codec traits for a type that wraps a codec.

/// The methods of a [`Decoder`](crate::Decoder) that passes every call on to another.
///
/// Write `forward_decoder!(self => self.inner)`. The longer form is for a wrapper that chooses its
/// decoder: `mutable` and `shared` give the chosen one, and `peek` sees the input first wherever a
/// message can start.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_decoder {
    ($self:ident => $inner:expr) => {
        $crate::forward_decoder!($self => mutable: $inner, shared: $inner, peek: |input| ());
    };
    ($self:ident => mutable: $inner:expr, shared: $shared:expr, peek: |$input:ident| $peek:expr) => {
        #[inline(always)]
        fn next_event(&mut $self, $input: &mut $crate::Bytes) -> $crate::Result<Option<$crate::Event>> {
            $peek;
            $inner.next_event($input)
        }

        #[inline]
        fn fill(&mut $self, input: &mut $crate::Bytes, window: &mut [u8]) -> $crate::Result<usize> {
            $inner.fill(input, window)
        }

        #[inline]
        fn take_whole(&mut $self, input: &mut $crate::Bytes, out: &mut Vec<($crate::Name, $crate::Variable)>) {
            $inner.take_whole(input, out)
        }

        #[inline(always)]
        fn take_message(&mut $self, $input: &mut $crate::Bytes) -> $crate::Result<Option<$crate::Message>> {
            $peek;
            $inner.take_message($input)
        }

        #[inline]
        fn throttle(&mut $self) -> Option<&mut $crate::throttle::Throttle> {
            $inner.throttle()
        }

        fn refuse(&mut $self, error: $crate::Error) -> $crate::Error {
            $inner.refuse(error)
        }

        fn as_any(&mut $self) -> Option<&mut dyn ::std::any::Any> {
            $inner.as_any()
        }

        fn skip_values(&mut $self) {
            $inner.skip_values()
        }

        fn missing_len(&$self) -> u64 {
            $shared.missing_len()
        }

        #[inline]
        fn raw_len(&$self) -> u64 {
            $shared.raw_len()
        }

        fn accept_raw(&mut $self, values: &[u8]) -> $crate::Result<()> {
            $inner.accept_raw(values)
        }

        #[inline]
        fn finish(&mut $self) -> $crate::Result<Option<$crate::Event>> {
            $inner.finish()
        }

        #[inline]
        fn upcoming(&$self) -> Option<&[($crate::Name, $crate::Description)]> {
            $shared.upcoming()
        }

        fn stored(&$self) -> Option<$crate::Stored> {
            $shared.stored()
        }

        fn position(&$self) -> u64 {
            $shared.position()
        }

        fn is_idle(&$self) -> bool {
            $shared.is_idle()
        }
    };
}

/// Like [`forward_decoder`], for the methods of an [`Encoder`](crate::Encoder).
#[doc(hidden)]
#[macro_export]
macro_rules! forward_encoder {
    ($self:ident => $inner:expr) => {
        $crate::forward_encoder!($self => mutable: $inner, shared: $inner);
    };
    ($self:ident => mutable: $inner:expr, shared: $shared:expr) => {
        fn start(&mut $self, outline: $crate::Outline<'_>, out: &mut $crate::Pieces) -> $crate::Result<()> {
            $inner.start(outline, out)
        }

        fn write(&mut $self, values: &$crate::Buffer, out: &mut $crate::Pieces) -> $crate::Result<()> {
            $inner.write(values, out)
        }

        fn finish(&mut $self, out: &mut $crate::Pieces) -> $crate::Result<()> {
            $inner.finish(out)
        }

        fn step_len(&$self) -> usize {
            $shared.step_len()
        }

        fn as_any(&mut $self) -> Option<&mut dyn ::std::any::Any> {
            $inner.as_any()
        }

        fn encode_into(&mut $self, message: &$crate::Message, out: &mut $crate::Pieces) -> $crate::Result<()> {
            $inner.encode_into(message, out)
        }
    };
}
