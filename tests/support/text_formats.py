"""An `si` table in the text formats of research devices and apps, independently of their profiles."""

import json

import polars as pl

from tests.support.device_exports import ACC, DEGREES_PER_RADIAN, GYRO, STANDARD_GRAVITY, TIME, scale_columns

UTC_OFFSET_MS = 3_600_000  # Of the local times, which start on 2 March 2026 at 09:00.
LOCAL_TIME = pl.from_epoch(TIME + UTC_OFFSET_MS, "ms")
ROW_INDEX = pl.int_range(pl.len())


def acc_in_g(template, axes="XYZ"):
    return scale_columns(template, ACC, 1 / STANDARD_GRAVITY, axes)


def gyro_in_degrees(template, axes="XYZ"):
    return scale_columns(template, GYRO, DEGREES_PER_RADIAN, axes)


def format_table(table, *columns, **options):
    return table.select(columns).write_csv(float_precision=6, **options)


def build_actigraph(table, date_format="M/d/yyyy", date="3/2/2026", time_format=None, has_gyro=False, **options):
    title = (
        f"------------ Data File Created By ActiGraph GT3X+ ActiLife v6.13.4 Firmware v1.9.2 date format {date_format} "
        f"at 100 Hz  Filter Normal -----------\nSerial Number: MOS0\nStart Time 09:00:00\nStart Date {date}\n"
        f"Epoch Period (hh:mm:ss) 00:00:00\nDownload Time 18:00:00\nDownload Date {date}\n"
        f"Current Memory Address: 0\nCurrent Battery Voltage: 4.1     Mode = 12\n{'-' * 50}\n"
    )
    times = [LOCAL_TIME.dt.strftime(time_format).alias("Timestamp")] if time_format else []
    gyro = gyro_in_degrees("Gyroscope {}") if has_gyro else []
    return {"ann.csv": title + format_table(table, *times, *acc_in_g("Accelerometer {}"), *gyro, **options)}


def build_geneactiv(table, zone="GMT +01:00"):
    title = ["Device Type,GENEActiv   ", "Measurement Frequency,100 Hz", f"Time Zone,{zone}", "Subject Notes,\0\0"]
    columns = [LOCAL_TIME.dt.strftime("%F %T:%3f"), *acc_in_g("{}"), *(pl.lit(1).alias(name) for name in "abc")]
    return {"ann.csv": "\n".join(title) + "\n" * 97 + format_table(table, *columns, include_header=False)}


def build_axivity(table, has_gyro=True, include_header=False):
    columns = [*acc_in_g("Accel-{} (g)"), *(gyro_in_degrees(" Gyro-{} (d/s)") if has_gyro else [])]
    time = LOCAL_TIME.dt.strftime("%F %T%.3f").alias("Time")
    return {"ann.csv": format_table(table, time, *columns, include_header=include_header)}


def build_empatica(table, rate_hz=50):
    title = [", ".join([f"{value:.6f}"] * 3) + "\n" for value in (table["time_ms"][0] / 1000, rate_hz)]
    rows = format_table(table, *scale_columns("{}", ACC, 64 / STANDARD_GRAVITY), include_header=False)
    return {"ann/ACC.csv": "".join(title) + rows, "ann/HR.csv": "1\n1\n70\n", "ann/info.txt": "Empatica"}


def build_sensor_logger_phone(table, platform, standardized=False, has_total=False):
    def format_sensor(columns):
        return format_table(table, (TIME * 1_000_000).alias("time"), pl.lit(0).alias("seconds_elapsed"), *columns[::-1])

    sign = -1 if platform == "ios" and not standardized else 1
    gravity = [column.rolling_mean(51, center=True, min_samples=1) for column in ACC]
    contents = {
        "Accelerometer.csv": format_sensor(
            scale_columns("{}", [a - g for a, g in zip(ACC, gravity, strict=True)], sign)
        ),
        "Gravity.csv": format_sensor(scale_columns("{}", gravity, sign)),
        "Gyroscope.csv": format_sensor(scale_columns("{}", GYRO)),
        "Magnetometer.csv": format_sensor(scale_columns("{}", GYRO, 40)),
        "Metadata.csv": f"version,device name,platform,standardisation\n3,Phone,{platform},{str(standardized).lower()}",
    }
    if has_total:
        contents["TotalAcceleration.csv"] = format_sensor(scale_columns("{}", ACC))
    return {f"ann/{name}": text for name, text in contents.items()}


def build_witmotion_app(table, time_format="%FT%T%.3f", device_name="WT901(C0:01)", encoding="utf-8"):
    columns = [LOCAL_TIME.dt.strftime(time_format).alias("time"), pl.lit(device_name).alias("DeviceName")]
    columns += [*acc_in_g("Acc{}(g)"), *gyro_in_degrees("As{}(°/s)"), *gyro_in_degrees("Angle{}(°)")]
    return {"ann.txt": format_table(table, *columns, separator="\t").encode(encoding)}


def build_metabase(table, name_template):
    time = TIME.alias("epoch (ms)")
    return {
        name_template.format("Accelerometer"): format_table(table, time, *acc_in_g("{}-axis (g)", "xyz")),
        name_template.format("Gyroscope"): format_table(table, time, *gyro_in_degrees("{}-axis (deg/s)", "xyz")),
        name_template.format("Magnetometer"): "epoch (ms),x-axis (T)\n1,0\n",
    }


def build_metabase_5(table):
    time = (TIME / 1000).alias("Epoch")
    return {
        "ann Accelerometer 2026-03-02T09.00.00.csv": format_table(table, time, *acc_in_g("{}")),
        "ann Gyroscope 2026-03-02T09.00.00.csv": format_table(table, time, *gyro_in_degrees("{}")),
        "ann Magnetometer 2026-03-02T09.00.00.csv": format_table(table, time, *acc_in_g("{}")),
    }


def build_polar(table):
    def format_sensor(columns):
        times = [LOCAL_TIME.dt.strftime("%FT%T%.3f").alias("Phone timestamp"), TIME.alias("sensor timestamp [ns]")]
        return format_table(table, *times, *columns, separator=";", decimal_comma=True)

    return {
        "ann_20260302_090000_ACC.txt": format_sensor(scale_columns("{} [mg]", ACC, 1000 / STANDARD_GRAVITY, "XYZ")),
        "ann_20260302_090000_GYRO.txt": format_sensor(gyro_in_degrees("{} [dps]")),
        "ann_20260302_090000_HR.txt": "Phone timestamp;HR [bpm]\n",
    }


def build_xsens_mt(table, has_rate=True):
    title = "// Start Time: Unknown\n" + "// Update Rate: 100.0Hz\n" * has_rate
    counters = [((ROW_INDEX + 65_500) % 2**16).alias("PacketCounter"), (ROW_INDEX * 100).alias("SampleTimeFine")]
    columns = [*scale_columns("Acc_{}", ACC, axes="XYZ"), *scale_columns("Gyr_{}", GYRO, axes="XYZ")]
    return {"ann.txt": title + format_table(table, *counters, *columns, separator="\t")}


def build_xsens_dot(table):
    title = "sep=,\nDeviceTag:,dot\nOutputRate:,100Hz\nStartTime: ,2026-03-02_16:00:00_000 GMT+8\n\n"
    counters = [ROW_INDEX.alias("PacketCounter"), ((ROW_INDEX * 10_000 - 500_000) % 2**32).alias("SampleTimeFine")]
    columns = [*scale_columns("Acc_{}", ACC, axes="XYZ"), *gyro_in_degrees("Gyr_{}")]
    return {"ann.csv": title + format_table(table, *counters, *columns)}


def build_x_io(table):
    time = (ROW_INDEX * 10_000 + 392_000_000).alias("Timestamp (us)")
    return {
        "ann.csv": format_table(
            table, time, *gyro_in_degrees("Gyroscope {} (deg/s)"), *acc_in_g("Accelerometer {} (g)")
        )
    }


def build_shimmer(table, is_formatted=False):
    time = TIME.alias("S_1A_Timestamp_Unix_CAL")
    if is_formatted:
        time = LOCAL_TIME.dt.strftime("%Y/%m/%d %T%.3f").alias("S_1A_TimestampSync_FormattedUnix_CAL")
    columns = [
        *scale_columns("S_1A_Accel_LN_{}_CAL", [column.clip(-1, 1) for column in ACC], axes="XYZ"),
        *scale_columns("S_1A_Accel_WR_{}_CAL", ACC, axes="XYZ"),
        *gyro_in_degrees("S_1A_Gyro_{}_CAL"),
    ]
    header, rows = format_table(table, time, *columns, separator="\t", line_terminator="\t\n").split("\n", 1)
    units = "\t".join(["ms", *["m/(s^2)"] * 6, *["deg/s"] * 3])
    return {"ann.csv": f'"sep=\t"\n{header}\n{units}\n{rows}'}


def build_movesense(table, packet_size=4):
    packets = [
        {
            "Timestamp": 81_000 + packet["time_ms"][0] - table["time_ms"][0],
            "ArrayAcc": packet.select(scale_columns("{}", ACC)).to_dicts(),
            "ArrayGyro": packet.select(gyro_in_degrees("{}", "xyz")).to_dicts(),
            "ArrayMagn": [{"x": 1, "y": 2, "z": 3}] * packet_size,
        }
        for packet in table.iter_slices(packet_size)
    ]
    return {"ann.json": json.dumps({"Meas": {"IMU9": packets}})}
