//! Kubernetes quantities.

use rhai::Dynamic;

use super::Api;
use super::ordering::bind_ordered;
use crate::kubernetes::quantity::Quantity;
use crate::script::error::{Throws, invalid};
use crate::script::show;

pub fn to_quantity(value: Dynamic) -> Throws<Quantity> {
    if value.is_string() || value.is_int() || value.is_float() {
        return value.to_string().parse().map_err(invalid);
    }
    let wrong = |value| invalid(format!("a quantity is a number or text like 64Mi, not {}", show::type_name(&value)));
    value.try_cast_result().map_err(wrong)
}

fn in_range<T>(result: Option<T>) -> Throws<T> {
    result.ok_or_else(|| invalid("the quantity is out of range"))
}

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<Quantity>("Quantity");

    api.declare(
        "quantity(value) -> Quantity",
        "Reads a number, or text such as `500m` or `2Gi`. In an object or in `${…}` it becomes its canonical text.",
    )
    .example(r#"[quantity("1.5Gi"), quantity(0.25)]"#, r#"["1536Mi", "250m"]"#)
    .bind(to_quantity);

    let operators = api
        .declare(
            "Quantity operators",
            "`+` and `-` with a quantity and `*` with an int are exact, and throw on overflow. `/` with a quantity \
             gives a float. They compare as times do.",
        )
        .example(r#"quantity("100m") * 3 + quantity("700m") == quantity(1)"#, "true");
    bind_ordered(operators, str::parse::<Quantity>, Quantity::to_string)
        .named("+")
        .bind(|a: Quantity, b: Quantity| in_range(a.checked_add(b)))
        .named("-")
        .bind(|a: Quantity, b: Quantity| in_range(a.checked_sub(b)))
        .bind(|amount: Quantity| in_range(amount.checked_mul(-1)))
        .named("*")
        .bind(|amount: Quantity, factor: i64| in_range(amount.checked_mul(factor)))
        .bind(|factor: i64, amount: Quantity| in_range(amount.checked_mul(factor)))
        .named("/")
        .bind(|a: Quantity, b: Quantity| in_range((b != Quantity::default()).then(|| a.to_float() / b.to_float())));

    api.declare("quantity.to_int() -> int", "In whole units, rounded up. The property `millis` gives thousandths.")
        .example(r#"[quantity("1Ki").to_int(), quantity("1.5").to_int(), quantity("1.5").millis]"#, "[1024, 2, 1500]")
        .bind(Quantity::to_int)
        .named("get$millis")
        .bind(|amount: &mut Quantity| in_range(amount.to_millis()));

    api.declare("quantity.to_float() -> float", "In units, as near as a float gets.")
        .example(r#"quantity("250m").to_float()"#, "0.25")
        .bind(Quantity::to_float);
}
