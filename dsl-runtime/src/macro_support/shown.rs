//! `dbg!` for an expression that the macro has rewritten.

/// Prints as `dbg!` does, but names the value by the text that the user wrote.
#[doc(hidden)]
#[macro_export]
macro_rules! __einfach_shown {
    ($($text:expr, $value:expr),+ $(,)?) => {
        ($(match $value {
            value => {
                let place = (::core::file!(), ::core::line!(), ::core::column!());
                ::std::eprintln!("[{}:{}:{}] {} = {:#?}", place.0, place.1, place.2, $text, &value);
                value
            }
        }),+)
    };
}
